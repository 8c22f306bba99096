"""What every method must do."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from ndr_core.methods.catalogue import METHODS
from tests.unit.matcher.photos import NAMES, OTHERS, photo

WORKS = NAMES[:4]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Works, then a copy of each in the same order, then innocent photos, then pictures with nothing in them."""
    folder = tmp_path_factory.mktemp("pictures")

    def saved(name, image, **options):
        image.save(folder / name, **options)
        return folder / name

    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    works = [saved(name, photo(name)) for name in WORKS]
    copies = [
        saved("smaller.jpg", ImageOps.scale(photo(WORKS[0]), 0.9), quality=95),
        saved("sideways.png", photo(WORKS[1]).transpose(Image.Transpose.ROTATE_90), exif=sideways),
        saved("with alpha.webp", photo(WORKS[2]).convert("RGBA"), lossless=True),
        saved("animated.tif", photo(WORKS[3]), save_all=True, append_images=[photo(OTHERS[0])]),
    ]
    innocents = [saved(f"{name}.jpg", photo(name)) for name in NAMES[4:] + OTHERS]
    sizes = {"blank": (300, 200), "tiny": (2, 2), "strip": (3000, 1)}
    return works, copies, innocents, [saved(f"{name}.png", Image.new("RGB", size)) for name, size in sizes.items()]


@pytest.mark.parametrize("name", METHODS)
def test_conformance(lab, pictures, name):
    works, copies, innocents, empty = pictures
    collection = copies + innocents + empty
    search = METHODS[name].index(lab, collection)
    answers = list(search(works + empty))
    assert len(answers) == len(works + empty)
    for answer in answers:
        assert len(set(answer.items.tolist()) & set(range(len(collection)))) == len(answer.items) == len(answer.scores)
        assert np.isfinite(answer.scores).all() and (np.diff(answer.scores) <= 0).all()
        assert (answer.alerts is None) == (answers[0].alerts is None) and (answer.alerts or 0) <= len(answer.items)
    assert [answer.items[0] for answer in answers[: len(works)]] == list(range(len(works)))
    assert all(answer.alerts != 0 for answer in answers[: len(works)])

    (again,) = search(works[2:3])
    assert again.items[0] == 2 and again.scores[0] == pytest.approx(answers[2].scores[0], rel=0.01)
    assert len(list(METHODS[name].index(lab, empty)(works + empty))) == len(works + empty)


def test_the_papers_methods_go_by_their_names():
    filtered = [f"{feature}{filter}" for feature in ("sift", "cm") for filter in ("", "-g", "-a", "-m", "-r")]
    compared = [f"{name}{filter}" for name in ("he", "wgc", "ewgc", "syn", "dt") for filter in ("", "-a")]
    assert {*filtered, *compared, "g-hc", "t-hc", "qoss", "qoss-r", "default"} <= METHODS.keys()


def test_no_two_methods_are_the_same(lab, pictures):
    works, copies, innocents, _ = pictures
    scores = {
        tuple(score for answer in method.index(lab, copies + innocents)(works) for score in answer.scores)
        for name, method in METHODS.items()
        if not name.startswith("default-")
    }
    assert len(scores) == sum(not name.startswith("default-") for name in METHODS)
