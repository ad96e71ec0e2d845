import pytest
from PIL import Image

from fewlabel.data.layout.mask_files import find_pictures
from fewlabel.data.read import read_dataset


@pytest.fixture
def draw(tmp_path, picture):
    def make(pictures, masks=()):
        mask = Image.new("L", (64, 48))
        mask.paste(255, (20, 10, 40, 30))
        for seed, name in enumerate([*pictures, *masks]):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (mask if name in masks else picture(seed)).save(tmp_path / name)
        return tmp_path

    return make


@pytest.mark.parametrize(
    ("picture_name", "mask_name"),
    [
        ("{}/a (1).png", "{}/a (1)_mask_1.png"),
        ("{}/a.jpg", "{}/a-seg.jpg"),
        ("{}/a.jpg", "{}/gt_a.png"),
        ("{}/a.jpg", "{}/a.png"),
        ("{}/images/a.jpg", "{}/masks/a.png"),
        ("{}/image_07.jpg", "Masks/{}/outline_07.png"),
        ("train/{}/a.jpg", "ground_truth/{}/a_mask.png"),
    ],
)
def test_masks_are_neither_pictures_nor_a_pool(draw, notes, picture_name, mask_name):
    pictures, masks = ([name.format(c) for c in "xy"] for name in (picture_name, mask_name))
    root = draw(pictures, masks)
    dataset = read_dataset([root])
    assert ([s.name for s in dataset.samples()], dataset.classes) == (pictures, ["x", "y"])
    assert list(find_pictures(root)) == [root / name for name in pictures]
    assert "2 of the images" in "\n".join(notes)


@pytest.mark.parametrize(
    "names", ["face/1.jpg masks/1.jpg", "plain/1.jpg worn/1_mask.jpg", "a/1.jpg a/1.png b/2.jpg"]
)
def test_photographs_are_never_taken_for_masks(draw, names):
    assert [s.name for s in read_dataset([draw(names.split())]).train] == names.split()


def test_flat_drawings_of_a_class_named_mask_stay(draw):
    root = draw([], ["mask/1.png", "no_mask/1.png"])
    assert read_dataset([root]).classes == ["mask", "no_mask"]
