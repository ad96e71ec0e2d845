import pytest

from fewlabel.darknet.names_file import read_names
from fewlabel.data.text_files import text_encoding
from fewlabel.errors import FewlabelError


@pytest.mark.parametrize(
    "text",
    [
        "crane\n고양이\ncrane",
        "\ufeffcrane \r\n고양이\r\ncrane\r\n\r\n",
        "\ncrane\n\n고양이\n\ncrane\n",
        "crane\n고양이\ncrane\nsurplus\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp949"])
def test_names_as_people_save_them(tmp_path, text, encoding):
    text = text if encoding == "utf-8" else text.removeprefix("\ufeff")
    (path := tmp_path / "x.names").write_bytes(text.encode(encoding))
    with text_encoding("cp949" if encoding == "cp949" else None):
        assert read_names(path, 3) == ["crane", "고양이", "crane"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nb\n", "2 names.*3 classes"),
        (b"a\n\nb\nc\nd\n", "line 2 is blank"),
        ("a\nb\nc".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_unusable_names_are_refused(tmp_path, data, message):
    (path := tmp_path / "x.names").write_bytes(data)
    with pytest.raises(FewlabelError, match=message):
        read_names(path, 3)
