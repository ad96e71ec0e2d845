import pytest

from fewlabel.errors import FewlabelError
from fewlabel.pipeline.config import RunConfig


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("1h30", 5400),
        (" 1H 30 ", 5400),
        ("1h30m", 5400),
        ("1h30s", 3630),
        ("2min30", 150),
        ("1h2m3", 3723),
        ("1.5h", 5400),
    ],
)
def test_a_bare_number_in_a_budget_has_the_next_smaller_unit(text, seconds):
    assert RunConfig.checked(budget=text).budget == seconds


@pytest.mark.parametrize("text", ["", "1:30", "30s5", "30m1h", "1h1h", "1 30", "h", "0"])
def test_an_unclear_budget_is_refused(text):
    with pytest.raises(FewlabelError, match="`budget` cannot be"):
        RunConfig.checked(budget=text)
