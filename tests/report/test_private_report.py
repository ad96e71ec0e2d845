from made_up import COLOURS, QUICK, picture, write_classes

import fewlabel


def test_the_models_report_shows_scores_and_leads_to_the_pictures(opened, tmp_path):
    write_classes(tmp_path / "data/train", 6)
    test = write_classes(tmp_path / "data/test", 4, first_seed=100)
    picture(COLOURS["green"], 51).save(test / "red/odd.png")
    model = tmp_path / 'my #1 "모델" 50%'
    fewlabel.train(tmp_path / "data", **QUICK).model.save(model)
    page = opened(model / "report.html")
    assert f"{12 / 13:.1%}" in page.inner_text(".verdict")
    assert page.locator(".matrix").count() == 1 and page.locator("img").count() == 0
    with page.expect_navigation():
        page.locator("section:has(h2:text('Mistakes')) a").click()
    assert page.inner_text(":target h2") == "Mistakes"
    assert "odd.png" in page.locator(":target img").first.get_attribute("alt")
