import shutil
import subprocess

import pytest

from fewlabel.report.page import Figure, Gallery, Matrix, ReportPage, Section, Table, short
from fewlabel.runtime.manifest import Score

KOREAN = ["고양이", "강아지", "불량 부품"]
LONG = [f"{'surface defect of the housing ' * 2}{side} {'near the edge ' * 3}." for side in "AB"]


def written(tmp_path, *blocks, score=None, facts=None):
    page = ReportPage("Report", "분류기", score, "", facts or {}, "", [Section("All", blocks)])
    page.write(tmp_path / "r.html")
    return tmp_path / "r.html"


@pytest.fixture
def folded(opened, tmp_path):
    rows = [(f"class{row:03}", row) for row in range(120)]
    page = opened(written(tmp_path, Table("", ("Class", "Images"), rows)))
    page.reload()  # which folds the rows again
    return page


def test_folded_rows_show_on_a_click_and_in_print(folded):
    last = folded.get_by_text("class119")
    assert not last.is_visible()
    folded.emulate_media(media="print")
    assert last.is_visible()
    folded.emulate_media(media="screen")
    folded.click("summary")
    assert last.is_visible()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler's pdftotext")
def test_a_printed_report_has_every_row(folded):
    text = subprocess.check_output(["pdftotext", "-", "-"], input=folded.pdf()).decode()
    assert [row for row in range(120) if f"class{row:03}" not in text] == []


def test_korean_headers_stand_upright_and_read_downwards(opened, tmp_path):
    page = opened(written(tmp_path, Matrix("", "", KOREAN, [[1, 0, 0]] * 3)))
    assert page.locator("th[scope=col]").all_inner_texts() == KOREAN
    tops = page.locator(".turned").first.evaluate(
        """span => [0, 1, 2].map(letter => {
            const range = new Range();
            range.setStart(span.firstChild, letter);
            range.setEnd(span.firstChild, letter + 1);
            return range.getBoundingClientRect().top;
        })"""
    )
    assert tops[0] < tops[1] < tops[2]


def test_long_names_are_whole_on_a_phone(opened, tmp_path):
    paths = [f"/{'deep/' * 30}{name}/{'0' * 60}.jpg" for name in ("a", "b")]
    blocks = (
        Matrix("", "", LONG, [[1, 0], [0, 1]]),
        Table("", ("Class", "File"), [(n, (p,)) for n, p in zip(LONG, paths, strict=True)]),
        Gallery("", "", [Figure([], name=path) for path in paths]),
    )
    page = opened(written(tmp_path, *blocks))
    assert page.locator("th[scope=row]").all_inner_texts() == [f"{LONG[0]} 1", f"{LONG[1]} 2"]
    assert page.locator(".rows td").all_inner_texts() == [LONG[0], paths[0], LONG[1], paths[1]]
    assert page.locator("figcaption small").all_inner_texts() == paths
    assert page.locator(".scroll").evaluate_all("all => all.every(x => x.scrollWidth <= 360)")


def test_names_too_long_to_show_still_differ():
    assert len({short(f"{'x' * 500}{middle}{'x' * 500}") for middle in range(100)}) == 100


def test_the_terms_that_a_page_uses_are_explained(opened, tmp_path):
    score = Score(metric="balanced accuracy", value=0.5, images=99, source="")
    table = Table("", ("Class", "F1"), [("a", 0.5)])
    page = opened(written(tmp_path, table, score=score, facts={"Boxes": "AP75 20.0%."}))
    terms = page.locator("#terms b").all_inner_texts()
    assert terms == ["Accuracy.", "Balanced accuracy.", "F1.", "AP75."]
