import csv
import shutil
from pathlib import Path

import pytest
from made_up import COLOURS, QUICK, picture, write_classes

import fewlabel
from fewlabel.data.read import read_dataset

OLD = Path(__file__).parents[1] / "fixtures/format-2/pool-and-recall"
POOLED = QUICK | {"method": "auto"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with `data`, whose every file is called patient-*, and `model`."""
    root = tmp_path_factory.mktemp("clinic")
    write_classes(root / "data/train", 10)
    write_classes(root / "data/test", 4, first_seed=100)
    picture(COLOURS["red"], 50).save(root / "data/test/blue/wrong.png")
    (root / "data/train/red/empty.png").touch()
    (root / "data/unlabeled").mkdir()
    for number in range(30):
        colour = [*COLOURS.values()][number % 3]
        picture(colour, 500 + number).save(root / f"data/unlabeled/{number}.png")
    for file in list(root.rglob("*.png")):
        file.rename(file.with_name(f"patient-{file.name}"))
    for file in list(root.glob("data/train/blue/*.png"))[:8]:
        shutil.copy(file, file.with_name(f"patient-copy-{file.name}"))
    fewlabel.train(root / "data", root / "model", **POOLED)
    return root


@pytest.fixture
def model(trained, tmp_path):
    fewlabel.load(trained / "model").save(tmp_path / "model")
    return tmp_path / "model"


def names(folder):
    return {path.name for path in folder.iterdir()}


def check(table):
    """Confirm four guesses, as a person would."""
    header, *rows = table.read_text("utf-8-sig").splitlines()
    table.write_text("\n".join([f"{header},label", *(f"{r},{r.split(',')[1]}" for r in rows[:4])]))
    return table.read_bytes()


def test_the_model_and_its_exports_hold_nothing_of_the_images(trained, tmp_path):
    for name in ("m.onnx", "m.pth"):
        fewlabel.export(trained / "model", tmp_path / name)
    assert names(trained / "model") == {"model.json", "model.safetensors", "report.html"}
    for file in (*(trained / "model").iterdir(), *tmp_path.iterdir()):
        for secret in (b"patient-", b"data:image", trained.name.encode()):
            assert secret not in file.read_bytes(), file
    private = (trained / "model-private/report.html").read_bytes()
    assert b"patient-empty" in private and b"data:image" in private


def test_the_private_folder_is_not_read_as_data(trained, tmp_path):
    data = write_classes(tmp_path, 2)
    fewlabel.load(trained / "model").save(data / "model")
    check(data / "model-private/pseudo_labels.csv")
    assert len(list(read_dataset([data]).samples())) == 6


def test_checked_pseudo_labels_train_the_next_model_and_stay(trained, model):
    table = model.with_name("model-private") / "pseudo_labels.csv"
    checked = check(table)
    for _ in range(2):
        result = fewlabel.train([trained / "data", table], model, **POOLED, overwrite=True)
        assert table.read_bytes() == checked
        assert result.pool.offered == 26
    tables = {file.name for file in table.parent.glob("pseudo*.csv")}
    assert tables == {table.name, "pseudo_labels-2.csv"}


def test_checked_labels_inside_a_format_2_folder_stay(trained, tmp_path):
    model = shutil.copytree(OLD, tmp_path / "model")
    table = shutil.copyfile(
        trained / "model-private/pseudo_labels.csv", model / "pseudo_labels.csv"
    )
    checked = check(table)
    fewlabel.train([trained / "data", table], model, **QUICK, overwrite=True)
    assert table.read_bytes() == checked
    assert b"data:image" not in (model / "report.html").read_bytes()


def test_replacing_a_format_2_folder_moves_its_private_files_out(trained, tmp_path):
    model = shutil.copytree(OLD, tmp_path / "model")
    fewlabel.load(trained / "model").save(model, overwrite=True)
    assert "pseudo_labels.csv" not in names(model)
    for name in ("pseudo_labels.csv", "report.html"):
        assert (tmp_path / "model-private/earlier" / name).read_bytes() == (OLD / name).read_bytes()


def test_a_loaded_format_2_model_is_saved_in_two_folders(trained, tmp_path):
    fewlabel.load(OLD).save(tmp_path / "model")
    report = (tmp_path / "model/report.html").read_text()
    assert "100.0%" in report and "../model-private/report.html" in report
    assert "data:image" not in report and "pseudo_labels.csv" not in names(tmp_path / "model")
    fewlabel.load(trained / "model").save(tmp_path / "model", overwrite=True)
    kept = tmp_path / "model-private/pseudo_labels.csv"  # nothing shows that it was not edited
    assert kept.read_bytes() == (OLD / kept.name).read_bytes()


def test_a_deleted_models_private_files_are_moved_aside(colour_model, model):
    shutil.rmtree(model)
    fewlabel.load(colour_model).save(model)
    private = model.with_name("model-private")
    assert names(private / "earlier") >= {
        "report.html",
        "pseudo_labels.csv",
        "training_images.json",
    }
    assert "pseudo_labels.csv" not in names(private)


def test_the_pseudo_labels_name_files_that_exist(trained):
    with (trained / "model-private/pseudo_labels.csv").open(encoding="utf-8-sig") as file:
        assert {Path(row["path"]).is_file() for row in csv.DictReader(file)} == {True}


def test_the_users_folder_of_that_name_is_refused(tmp_path):
    write_classes(tmp_path / "model-private", 2)
    with pytest.raises(fewlabel.FewlabelError, match="model-private was not written by"):
        fewlabel.train(tmp_path / "model-private", tmp_path / "model", **QUICK, overwrite=True)


@pytest.mark.parametrize("option", ["extend", "backbone", "teacher"])
def test_a_model_that_the_run_reads_is_not_replaced(colours, model, option):
    with pytest.raises(fewlabel.FewlabelError, match="this run reads"):
        if option == "teacher":
            fewlabel.distill(model, colours, model, overwrite=True)
        else:
            fewlabel.train(colours, model, overwrite=True, **{option: model})
