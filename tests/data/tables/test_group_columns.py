import pytest

from fewlabel.data.read import read_dataset

ROWS = range(12)
PETS = [["cat", "dog"][row % 2] for row in ROWS]
IDS = [f"p{row // 2}" for row in ROWS]


@pytest.fixture
def read_columns(tree):
    """Reads a table of these columns, whose images lie in class folders."""

    def read(columns, *, as_data=True):
        files = [f"{pet}/{row}.jpg" for row, pet in enumerate(PETS)]
        rows = [["file", *columns], *zip(files, *columns.values(), strict=True)]
        path = tree(*files) / "table.csv"
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
        return read_dataset([path if as_data else path.parent])

    return read


def groups(dataset):
    return [s.group for s in sorted(dataset.labeled, key=lambda s: int(s.source.stem))]


@pytest.mark.parametrize(
    "name",
    ["video_path", "source_video", "Patient Code", "StudyInstanceUID", "subject", "pid", "part_id"],
)
def test_groups_under_other_names(read_columns, name):
    assert groups(read_columns({"label": PETS, name: IDS})) == IDS
    assert groups(read_columns({name: IDS}, as_data=False)) == IDS


@pytest.mark.parametrize("name", ["patient_age", "age_group", "video_length", "annotator_id"])
def test_attributes_are_no_groups(read_columns, name):
    assert set(groups(read_columns({"label": PETS, name: IDS}))) == {None}


def test_the_ids_of_classes_are_no_groups(read_columns):
    ids = [row % 4 for row in ROWS]
    assert set(groups(read_columns({"label": ids, "species_id": ids}))) == {None}


@pytest.mark.parametrize("name", ["sequence", "study", "slide", "group", "scanner_id"])
def test_no_coarser_column_displaces_the_patient(read_columns, name):
    coarse = [f"T{row % 4}" for row in ROWS]
    assert groups(read_columns({"label": PETS, name: coarse, "patient_id": IDS})) == IDS


def test_ids_on_both_sides_of_the_split_are_no_groups(read_columns):
    columns = {"label": PETS, "part_id": IDS, "split": ["train", "test"] * 6}
    assert set(groups(read_columns(columns))) == {None}


def test_the_only_other_column_is_the_label_if_it_holds_words(read_columns):
    dataset = read_columns({"clip": ["present", "missing"] * 6})
    assert (dataset.classes, set(groups(dataset))) == (["missing", "present"], {None})


@pytest.mark.parametrize(
    ("name", "flagged", "sizes"),
    [("holdout", 3, (0, 3)), ("held_out", 3, (0, 3)), ("valid", 3, (3, 0)), ("valid", 11, (0, 0))],
)
def test_flags_of_splits(read_columns, name, flagged, sizes):
    dataset = read_columns({"label": PETS, name: [row < flagged for row in ROWS]})
    assert (len(dataset.val), len(dataset.test)) == sizes
