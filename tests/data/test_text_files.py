import pytest

from fewlabel.data.text_files import EncodingError, load_json, read_text, text_encoding
from fewlabel.errors import FewlabelError
from fewlabel.labeling.answers import AnswerFile


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize("given", [None, "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides(saved, encoding, given):
    with text_encoding(given):
        assert read_text(saved("\ufeffGröße", encoding)) == "Größe"


@pytest.mark.parametrize(
    ("declared", "actual", "word"),
    [
        ("ISO-8859-1", "latin-1", "Äpfel"),
        ("GB2312", "gb2312", "苹果"),
        ("utf-16", "utf-8", "Äpfel"),
        ("ANSI", "utf-8", "Äpfel"),
    ],
)
def test_an_xml_declaration_decides(saved, declared, actual, word):
    text = f"<?xml version='1.0' encoding='{declared}'?><name>{word}</name>"
    assert read_text(saved(text, actual)) == text


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "Größe"), ("cp949", "고양이"), ("utf-16-le", "cat")]
)
def test_any_other_encoding_must_be_named(saved, encoding, word):
    path = saved(word, encoding)
    with text_encoding(encoding):
        assert read_text(path) == word
    with pytest.raises(EncodingError, match=r"encoding of .*labels.csv is not UTF-8.*`encoding`"):
        read_text(path)


def test_answers_in_another_encoding_are_left_as_they_are(saved):
    path = saved("path,label,model_label\na.jpg,Größe,\n", "cp1252")
    before = path.read_bytes()
    with pytest.raises(FewlabelError, match="CSV UTF-8"):
        AnswerFile(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 100_000, "nested too deeply"), ("9" * 5000, "digits"), ("[\n1,", "line 2: not valid")],
    ids=["deep", "long", "truncated"],
)
def test_faults_in_json_name_the_file(saved, text, message):
    with pytest.raises(FewlabelError, match=f"labels.csv.*{message}"):
        load_json(saved(text))
