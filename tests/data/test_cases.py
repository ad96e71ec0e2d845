"""The small inputs in the test data's `cases/`, against the results that its README gives."""

from collections import Counter

import numpy as np
import pytest

from fewlabel.data.read import read_dataset
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.survey import survey
from fewlabel.errors import FewlabelError

BOX = [20, 10, 60, 40]
THREE_EACH = {"bolt": 3, "nut": 3}


@pytest.fixture
def case(shared):
    def read(name, **options):
        if not (folder := shared / "cases" / name).is_dir():
            pytest.skip(f"the test data has no cases/{name}")
        result = survey(read_dataset([folder], ReadOptions(**options)))
        assert not result.unreadable
        return result.dataset

    return read


def counts(dataset):
    return Counter(label for sample in dataset.labeled for label in sample.labels)


def boxes(dataset):
    assert dataset.task == "detect"
    return np.concatenate([sample.annotation.boxes for sample in dataset.labeled])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("webp", {"bolt": 4, "nut": 4}),
        ("one_hot", THREE_EACH),
        ("cvat_tags", THREE_EACH),
        ("studio_choices", THREE_EACH),
        ("hf_jsonl", THREE_EACH),
    ],
)
def test_classes(case, name, expected):
    dataset = case(name)
    assert (dataset.task, counts(dataset), dataset.unlabeled) == ("classify", expected, [])


def test_tags_divided_by_spaces(case):
    dataset = case("csv_tags")
    assert (dataset.task, counts(dataset)) == ("multilabel", {"bolt": 8, "nut": 6, "rust": 6})


@pytest.mark.parametrize(
    ("name", "expected", "box"),
    [
        ("kitti", THREE_EACH, BOX),
        ("labelme", THREE_EACH, BOX),
        ("createml", THREE_EACH, BOX),
        ("via_json", THREE_EACH, BOX),
        ("labelme_in_batches", {"bolt": 4, "nut": 4}, BOX),
        ("coco_fractions", THREE_EACH, BOX),
        ("yolo_pose", {"a": 2}, [80, 64, 120, 96]),
    ],
)
def test_boxes(case, name, expected, box):
    dataset = case(name)
    assert counts(dataset) == expected
    assert np.allclose(boxes(dataset), box, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("workbook", ["cat", "dog"]),
        ("box_csv_source", ["object"]),
        ("yaml_numeric_names", ["007", "010", "011"]),
        ("voc_declared_encoding", ["Äpfel"]),
    ],
)
def test_names_of_classes(case, name, classes):
    assert case(name).classes == classes


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("labels_beside_folders", ["labels.csv", "`label_column`"]),
        ("coco_truncated_val", ["val.json", "not valid JSON"]),
        ("notes_disagree", ["notes.json", "classes.txt"]),
        ("csv_cp1252", ["labels.csv", "encoding", "`encoding`"]),
    ],
)
def test_refusals(case, name, words):
    with pytest.raises(FewlabelError) as refusal:
        case(name)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_named_encoding(case):
    assert case("csv_cp1252", encoding="cp1252").classes == ["Größe", "süß"]


def test_a_column_that_marks_validation(case):
    dataset = case("csv_is_valid")
    assert (len(dataset.train), len(dataset.val)) == (4, 2)


def test_the_images_size_is_not_the_boxs(case):
    assert np.allclose(boxes(case("box_csv_image_size")), [10, 20, 40, 60])


def test_backward_boxes_are_counted(case, notes):
    case("voc_size_as_corner")
    assert any("6 of the boxes" in note and "width and height" in note for note in notes)


def test_masks_are_not_pictures(case, notes):
    assert list(counts(case("masks_beside")).values()) == [4, 4]
    assert any("mask" in note for note in notes)


def test_a_copy_of_the_set_is_no_class(case):
    with pytest.raises(FewlabelError, match="copy"):
        case("nested_copy")
