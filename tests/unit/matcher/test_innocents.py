"""What must not match, with the default model."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from ndr_core import Index, NdrError, Segment
from ndr_core.training.overlays import sentence
from tests.unit.matcher.photos import NAMES, OTHERS, clouds, emblem, encoded, found, monitor_of, page, photo, write


def signed(image):
    return write(
        image,
        (image.width - 12, image.height - 12),
        "Ada Quill Photography",
        28,
        anchor="rd",
        stroke_width=2,
        stroke_fill="black",
    )


def branded(image):
    image.paste(emblem("HARBOUR", 5).resize((130, 130)), (12, 12))
    return image


def watermarked(image):
    ink = Image.new("L", image.size)
    for y in range(0, image.height, 70):
        write(ink, (-y % 90 - 90, y), "sample only   " * 5, 36, 130)
    return Image.composite(Image.new("RGB", image.size, "white"), image, ink)


def framed(image):
    frame = photo("gravel.png").resize((image.width + 120, image.height + 120))
    frame.paste(image, (60, 60))
    return frame


def templated(image):
    sheet = page(720, 640)
    sheet.paste(image, (120, 150))
    return sheet


MARKS = [signed, branded, watermarked, framed, templated]


def sized(name):
    return ImageOps.fit(photo(name), (480, 360))


@pytest.mark.parametrize("name", OTHERS)
def test_another_photo(watching, name):
    assert found(watching, photo(name)) == []


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("work", ["chelsea.png", "rocket.jpg"])
def test_another_photo_with_the_mark_of_one_work(model, mark, work):
    monitor = monitor_of(model, work=mark(sized(work)))
    assert found(monitor, mark(sized(work))) == ["work"]
    others = ["camera.png", "coffee.png", "retina.jpg", "moon.png", "clock_motion.png"]
    assert [name for name in others if found(monitor, mark(sized(name)))] == []


@pytest.mark.parametrize("mark", MARKS)
def test_another_photo_with_the_mark_of_a_thousand_works(default_matcher, mark):
    pictures = [*map(sized, NAMES[:5]), *(clouds(seed, knots=24) for seed in range(15))]
    fingerprints = [default_matcher.describe(encoded(mark(picture))).fingerprint for picture in pictures]
    watchlist = Index([Segment.build((id, fingerprints[id % 20]) for id in range(1000))])
    for name in ("rocket.jpg", "retina.jpg", "moon.png"):
        assert default_matcher.check(encoded(mark(sized(name))), watchlist).matches == []
    matches = default_matcher.check(encoded(mark(sized(NAMES[2]))), watchlist).matches
    assert sorted(match.work for match in matches) == list(range(2, 1000, 20))


def product_on(backdrop, name, outline):
    mask = Image.new("L", backdrop.size)
    ImageDraw.Draw(mask).polygon((np.array(outline) * backdrop.size).ravel().tolist(), 255)
    return Image.composite(ImageOps.fit(photo(name), backdrop.size), backdrop, mask)


@pytest.mark.parametrize("backdrop", [Image.new("RGB", (480, 480), "white"), photo("brick.png")], ids=["white", "wall"])
def test_another_product_on_the_same_backdrop(model, backdrop):
    left = [(0.25, 0.92), (0.25, 0.4), (0.15, 0.45), (0.05, 0.3), (0.35, 0.1)]
    shirt = left + [(1 - x, y) for x, y in reversed(left)]
    monitor = monitor_of(model, work=product_on(backdrop, "ihc.png", shirt))
    assert [
        name for name in ("grass.png", "coffee.png", "coins.png") if found(monitor, product_on(backdrop, name, shirt))
    ] == []


def test_another_part_of_the_same_floor(model):
    floor = photo("gravel.png")
    monitor = monitor_of(model, work=floor.crop((0, 0, 350, 350)))
    assert found(monitor, floor.crop((160, 160, 510, 510))) == []


@dataclass
class Unmoved:
    opinion: float

    def log_odds(self, evidence):
        return self.opinion


@pytest.mark.parametrize(("opinion", "shift", "expected"), [(3, 20, ["work"]), (3, 70, []), (5, 70, ["work"])])
def test_a_partial_overlap_needs_more_proof(model, opinion, shift, expected):
    floor = photo("gravel.png")
    monitor = monitor_of(replace(model, judges=(Unmoved(opinion),) * 4), work=floor.crop((0, 0, 350, 350)))
    assert found(monitor, floor.crop((shift, shift, 350 + shift, 350 + shift))) == expected


def test_another_frame_from_the_same_shoot(watching):
    assert found(watching, photo("motorcycle_right.png")) == []


def near_blank(seed):
    return Image.fromarray(np.random.default_rng(seed).normal(240, 0.6, (300, 400)).astype(np.uint8)).convert("RGB")


BLANKS = [Image.new("RGB", (400, 300), "white"), Image.linear_gradient("L").convert("RGB"), near_blank(0)]


@pytest.mark.parametrize("blank", BLANKS, ids=["white", "gradient", "grain"])
def test_a_blank_picture_cannot_be_registered_and_matches_nothing(model, watching, blank):
    with pytest.raises(NdrError, match="too little detail"):
        monitor_of(model, work=blank)
    assert found(watching, blank) == []


def paragraphs(seed):
    """A page of text, shrunk until its lines are little more than stripes."""
    rng, sheet = np.random.default_rng(seed), Image.new("RGB", (900, 560), "white")
    size = int(rng.integers(13, 18))
    for y in range(int(rng.integers(20, 150)), 540, round(1.6 * size)):
        write(sheet, (50, y), sentence(rng, int(rng.integers(14, 24))), size, "#333")
    return sheet.resize((400, 250), Image.Resampling.LANCZOS)


def test_one_text_is_no_copy_of_another(model):
    monitor = monitor_of(model, **{f"text {seed}": paragraphs(seed) for seed in range(20)})
    assert [name for seed in range(20, 80) for name in found(monitor, paragraphs(seed))] == []
    assert all(found(monitor, paragraphs(seed).crop((10, 10, 380, 240))) == [f"text {seed}"] for seed in range(20))
