import csv
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.data.read import read_dataset
from fewlabel.data.read_options import ReadOptions
from fewlabel.errors import FewlabelError

CAT, DOG, POOL = ("train", "cat"), ("train", "dog"), ("unlabeled", None)
FILES = {"img/01.jpg": CAT, "img/02.jpg": DOG, "img/03.jpg": POOL}


@pytest.fixture
def table(tree):
    def write(text, name="labels.csv", encoding="utf-8"):
        path = tree(name) / name
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "file,label\nimg/01.jpg,cat\nimg/02.jpg,dog\nimg/03.jpg,\n",
        "img/01.jpg,cat\rimg/02.jpg,dog\rimg/03.jpg",
        "\ufeffsep=;\r\nClass;File Name;\r\n cat ;img\\01.jpg;\r\n;;\r\ndog;02.JPG;\r\n;03.jpg;",
        'My pets, 2024\n\nphoto\tspecies\n"01.jpg"\t"cat"\n02.jpg\tdog\n03.jpg\t\n',
        ",id,breed\n1,1,cat\n2,2,dog\n3,3,\n",
        "path,notes,label\nC:\\me\\img\\01.jpg,x,cat\n/gone/img/02.jpg,,dog\n./img/03.jpg,y,\n",
        "file,label\n01.jpg,cat\nfile,label\n01.jpg,cat\n02.jpg,\n02.jpg,dog\n03.jpg,\n",
    ],
)
def test_spellings_of_one_table(tree, table, read, text):
    root = tree(*FILES)
    assert read(table(text)) == read(root) == FILES


@pytest.mark.parametrize(
    ("legacy", "first", "second"),
    [("cp949", "고양이", "개"), ("cp1252", "café", "thé"), ("cp1252", "Größe", "grün")],
)
def test_encodings_of_short_files(tree, table, read, legacy, first, second):
    tree("a.jpg", "b.jpg")
    for encoding in (legacy, "utf-8", "utf-8-sig", "utf-16"):
        path = table(f"file,label\r\na.jpg,{first}\r\nb.jpg,{second}\r\n", encoding=encoding)
        assert read(path) == {"a.jpg": ("train", first), "b.jpg": ("train", second)}


@given(
    st.lists(st.text("ab,;|\"' =<é개", min_size=1).map(str.strip), min_size=3, max_size=3),
    st.sampled_from(",;\t"),
)
def test_any_label_survives(tmp_path_factory, labels, delimiter):
    root = tmp_path_factory.mktemp("table")
    rows = [(f"{i}.jpg", label) for i, label in enumerate(labels)]
    (root / "0.jpg").touch()
    with (root / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("file", "label"), *rows])
    samples = read_dataset([root / "a.csv"]).samples()
    assert sorted((sample.name, sample.label or "") for sample in samples) == rows


def test_a_name_in_another_unicode_form_is_found(tree, table, read):
    on_disk = unicodedata.normalize("NFD", "개.jpg")
    assert read(tree(on_disk) / table("개.jpg,dog").name) == {on_disk: DOG}


def test_a_competitions_layout(tree, table, read):
    root = tree("train/1.jpg", "train/2.jpg", "test/1.jpg")
    table("id,age,target\n1,30,0\n2,40,1\n", "train.csv")
    table("id,age\n1,50\n", "test.csv")
    table("id,target\n1,0\n", "sample_submission.csv")
    table("number,meaning\ncat,purrs\n", "classes.csv")
    expected = {"train/1.jpg": ("train", "0"), "train/2.jpg": ("train", "1"), "test/1.jpg": POOL}
    assert read(root) == expected
    table("id,target\n1,1.0\n", "test.csv")
    assert read(root) == expected | {"test/1.jpg": ("test", "1")}


def test_rows_follow_their_images_into_split_folders(tree, table, read):
    tree("train/1.jpg", "test/1.jpg")
    found = read(table("train/1.jpg,cat\ntest/1.jpg,dog"))
    assert found == {"train/1.jpg": CAT, "test/1.jpg": ("test", "dog")}


def test_split_and_group_columns(tree, table):
    tree(*FILES)
    path = table("id,Patient ID,kind,Split\n1,p,cat,Train\n2,q,dog,validation\n3,p,cat,test")
    dataset = read_dataset([path], ReadOptions(group="patient_id"))
    found = [(s.label, s.group) for (s,) in (dataset.train, dataset.val, dataset.test)]
    assert found == [("cat", "p"), ("dog", "q"), ("cat", "p")]


def test_a_missing_image_is_kept_and_never_swapped_for_a_namesake(tree, table, read):
    tree("a/1.jpg")
    assert read(table("a/1.jpg,cat\nb/1.jpg,dog")) == {"a/1.jpg": CAT, "b/1.jpg": DOG}


def test_our_predictions_are_never_labels(tree, table, read):
    path = table("path,predicted_label,confidence,error\n1.jpg,cat,0.9,\n")
    assert read(tree("1.jpg")) == {"1.jpg": POOL}
    with pytest.raises(FewlabelError, match="holds predictions"):
        read(path)


def test_a_table_beside_class_folders_must_agree_with_them(tree, table, read):
    files = {"cat/1.jpg": CAT, "cat/2.jpg": CAT, "dog/3.jpg": DOG}
    table("file,label\n1.jpg,0\n2.jpg,0\n3.jpg,1")
    assert read(tree(*files)) == files
    table("file,label\n1.jpg,0\n2.jpg,1\n3.jpg,1")
    with pytest.raises(FewlabelError, match="differently"):
        read(tree())


def test_two_tables_for_one_split_are_refused(tree, table, read):
    table("1.jpg,cat", "old.csv")
    table("1.jpg,dog", "new.csv")
    with pytest.raises(FewlabelError, match=r"both .*new\.csv and .*old\.csv"):
        read(tree("1.jpg"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("file,label\nnowhere.jpg,cat", "nowhere.jpg"),
        ("file,label\na/1.jpg,cat\na/1.jpg,dog", "line 3: .* on line 2"),
        ("file,label\n1.jpg,cat", "could be .*a/1.jpg or .*b/1.jpg"),
        ("file,colour,size\na/1.jpg,red,big", "any of colour, size"),
        ("file,group\na/1.jpg,p1", "no labels"),
        ("file,label,split\na/1.jpg,cat,later", "line 2: the split 'later'"),
        ("file,label\na/1.jpg,cat, big", "more cells"),
        ('file,label\na/1.jpg,"cat\nb/1.jpg,dog', "quote"),
        ("filename,class,xmin,ymin,xmax\na/1.jpg,cat,1,1,5", "part of each box"),
    ],
)
def test_unclear_tables_name_the_cause(tree, table, read, text, message):
    tree("a/1.jpg", "b/1.jpg")
    with pytest.raises(FewlabelError, match=message):
        read(table(text))
