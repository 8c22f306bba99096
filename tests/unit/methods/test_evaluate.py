"""`ndr evaluate`, on each kind of folder."""

import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps

from ndr_core.evaluation import staging
from ndr_core.methods.catalogue import DETECTION, METHODS, RETRIEVAL
from ndr_core.methods.lab import Lab
from ndr_core.methods.local_features import CM
from ndr_core.methods.relations import relations_of
from tests.docs.pages import Page, quoted
from tests.unit.matcher.photos import NAMES, OTHERS, photo
from workers.cli import main
from workers.trials import kind_of


@pytest.fixture(scope="module")
def home(tmp_path_factory, samples):
    """The folders that the docs' examples name."""
    home = tmp_path_factory.mktemp("evaluate")
    for name in NAMES[:4]:
        (folder := home / "groups" / Path(name).stem).mkdir(parents=True)
        for number, border in enumerate((0, 10, 25)):
            ImageOps.crop(photo(name), border).reduce(2).save(folder / f"{number}.jpg")
    for folder, names in (("my-photos", NAMES[:4]), ("downloads", OTHERS)):
        (home / folder).mkdir()
        for name in names:
            photo(name).reduce(2).save(home / folder / name)
    (home / "training").mkdir()
    for number in range(52):
        photo(NAMES[number % 7]).reduce(3).rotate(7 * number).save(home / "training" / f"{number}.jpg")
    shutil.copytree(samples.works, home / "labelled" / "works")
    shutil.copytree(samples.crawl, home / "labelled" / "crawl")
    rows = [f"{image},{work},web,{Path(image).stem.partition('-')[2]}" for image, work in samples.copies.items()]
    (home / "labelled" / "truth.csv").write_text("\n".join(["image,work,suite,edit", *rows, "brick.jpg,,,plain"]))
    return home


@pytest.fixture
def ndr(home, monkeypatch):
    monkeypatch.chdir(home)
    return lambda line: CliRunner().invoke(main, ["evaluate", *shlex.split(line)], catch_exceptions=False)


@pytest.fixture
def own_copy(home, tmp_path):
    return lambda name: Path(shutil.copytree(home / name, tmp_path / "a $et"))


def figures(result):
    assert result.exit_code == 0, result.stderr
    return {each["method"]: each for each in json.loads(result.stdout)}


def test_groups_give_each_retrieval_methods_map_and_time(ndr):
    found = figures(result := ndr("groups --format json --distractors downloads --distractors groups/camera"))
    assert "Read 9 pictures as 3 groups of near-duplicates, among 9 others." in result.stderr
    assert list(found) == list(RETRIEVAL)
    assert all(0.8 < each["map"] <= 1 and each["ms_per_query"] > 0 for each in found.values())


def test_a_labelled_set_gives_what_a_scan_finds(ndr):
    found = figures(ndr("labelled --format json"))
    assert list(found) == list(DETECTION)
    default = found["default"]
    assert (default["precision"], default["recall"], default["false_alerts"], default["micro_ap"]) == (1, 1, 0, 1)
    assert (found["g-hc"]["recall_by_edit"]["thumbnail"], found["g-hc"]["recall_by_edit"]["mirrored"]) == (1, 0)
    assert set(default) == {name for row in Page("docs/evaluating.md").rows("Field") for name in quoted(row[0])}


def test_plain_photos_are_edited_in_colour_and_duplicates_are_left_out(ndr, own_copy):
    folder = own_copy("my-photos")
    photo(NAMES[0]).save(folder / "same again.jpg")
    Image.new("RGB", (300, 200)).save(folder / "blank.png")
    (folder / "broken.jpg").write_bytes(b"no picture")
    found = figures(result := ndr(f"'{folder}' -m DEFAULT,cm --format json"))
    assert all(words in result.stderr for words in ("the same picture as", "blank.png: too little", "broken.jpg: this"))
    assert set(found["default"]["recall_by_edit"]) == {label.edit for label in staging.EDITS}
    assert found["default"]["recall"] > 0.8 and found["default"]["false_alerts"] == 0
    assert found["cm"]["map"] > 0.6


@pytest.mark.parametrize("size", [(60, 50), (2000, 20)])
def test_every_edit_keeps_the_channels_together(tmp_path, size):
    photo("camera.png").resize(size).save(source := tmp_path / "grey.png")
    for seed, label in enumerate(staging.EDITS):
        with Image.open(staging.make_copy([source], (seed, (tmp_path / "copy.png", source, label)))) as copy:
            assert copy.mode == "RGB" and not np.ptp(np.asarray(copy), axis=2).any(), label


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"My labels\n\n{text.upper()}\n,,,\n".encode("utf-8-sig"),
        lambda text: text.replace("\n", "\nC:\\Users\\me\\crawl\\").replace(",", "\t").encode(),
    ],
)
def test_the_truth_may_be_saved_by_a_spreadsheet(ndr, own_copy, resave):
    truth = own_copy("labelled") / "truth.csv"
    truth.write_bytes(resave(truth.read_text()))
    found, clean = (figures(ndr(f"'{each}' -m g-hc --format json"))["g-hc"] for each in (truth.parent, "labelled"))
    assert (found["recall"], found["micro_ap"]) == (clean["recall"], clean["micro_ap"])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("image,work\nbrick.jpg,none", "Line 2: there is no picture none in"),
        ("image,work\n\ngone.jpg,coffee.png", "Line 3: there is no picture gone.jpg in"),
        ("image,work\n,coffee.png", "Line 2: the image is missing"),
        ("image,work\nbrick.jpg,a,b", "Line 2: there are more cells than columns"),
        ("image,edit\nbrick.jpg,plain", "no column called work"),
        ("image,work\nbrick.jpg,", "no copy of a work"),
        (None, "has no truth.csv"),
    ],
)
def test_a_faulty_truth_is_refused(ndr, own_copy, text, advice):
    truth = own_copy("labelled") / "truth.csv"
    truth.write_text(text) if text else truth.unlink()
    result = ndr(f"'{truth.parent}'")
    assert result.exit_code == 1 and advice in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("groups --method surf", "There is no method 'surf': choose from sift, sift-g"),
        ("groups --words 500", "give photos with --train"),
        ("groups --train downloads", "Fitting needs 50 photos, not 6"),
        ("groups --train training --words 30000 -m sift", "fewer --words"),
        ("groups --plots nowhere/plots", "Cannot write nowhere/plots"),
        ("groups/coffee", "at least 4 different photos"),
        ("my-photos --as groups", "no folder with two or more readable pictures"),
        ("nowhere", "does not exist"),
    ],
)
def test_a_mistake_gets_advice(ndr, line, advice):
    result = ndr(line)
    assert result.exit_code and advice in result.stderr and not result.stdout


def test_an_unreadable_picture_is_named_and_left_out(ndr, own_copy):
    (own := own_copy("groups") / "coffee" / "1.jpg").write_bytes(b"")
    result = ndr(f"'{own.parents[1]}' -m sift")
    assert f"Skipped {own}: the file is empty" in result.stderr and "Read 11 pictures" in result.stderr
    assert result.stdout.splitlines()[1].split()[:2] == ["sift", "1.000"]


def test_albums_are_not_taken_for_groups(tmp_path):
    def kind(*sizes, loose=0):
        inside = [tmp_path / str(folder) / f"{i}.jpg" for folder, size in enumerate(sizes) for i in range(size)]
        return kind_of(tmp_path, inside + [tmp_path / f"{i}.jpg" for i in range(loose)])

    assert [kind(4, 4), kind(300, 80), kind(9), kind(1, 1, 1), kind(9, loose=9)] == ["groups"] + ["photos"] * 4
    with pytest.raises(Exception, match="say --as groups"):
        kind(4, 4, loose=1)


def test_the_plots_show_names_as_text(ndr, own_copy, tmp_path):
    truth = own_copy("labelled") / "truth.csv"
    truth.write_text(truth.read_text().replace(",cropped", ",$\\bad$ <b>\x1b 切").replace(",grey", ",_grey"), "utf-8")
    assert ndr(f"'{truth.parent}' -m default -m cm-g --plots '{tmp_path}/plots'").exit_code == 0
    texts = {path.stem: "|".join(ElementTree.parse(path).getroot().itertext()) for path in tmp_path.glob("plots/*")}
    assert "$\\bad$ <b>" in texts["recall-by-edit"] and "切" in texts["recall-by-edit"]
    assert "default" in texts["accuracy-by-scale"] and "cm-g" in texts["accuracy-by-iterations"]
    assert "True copies" in texts["qoss-survivors"]


def test_fitted_parts_are_saved_as_they_are_shipped(lab, home, tmp_path, monkeypatch):
    with Lab(lab.pool, lab.model, words=2000, training=sorted((home / "training").iterdir())) as fitting:
        table = relations_of(fitting, CM).table
        fitting.save_parts(tmp_path)
    monkeypatch.setattr("ndr_core.methods.lab.SHIPPED", tmp_path)
    with Lab(lab.pool, lab.model, words=2000) as loading:
        assert table.any() and (table == table.T).all() and (relations_of(loading, CM).table == table).all()


@pytest.mark.parametrize("line", "".join(Page("docs/evaluating.md").blocks("sh")).splitlines())
def test_the_docs_examples(ndr, line):
    result = ndr(line.partition(" #")[0].removeprefix("ndr evaluate "))
    assert result.exit_code == 0 and "method" in result.stdout.lower()


def test_the_docs_and_the_help_name_every_method(ndr):
    assert {name for row in Page("docs/evaluating.md").rows("Name") for name in quoted(row[0])} == METHODS.keys()
    assert not Page("docs/methods.md").blocks("sh")
    assert all(
        name.removeprefix("sift").removeprefix("cm").removesuffix("-a") in ndr("--help").stdout for name in METHODS
    )
