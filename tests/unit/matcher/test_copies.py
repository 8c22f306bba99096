"""What must match, with the default model."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from ndr_core import Matcher, shortlist
from ndr_core.proposals import Channel, Proposal
from ndr_core.views import view_id
from tests.unit.matcher.photos import (
    clouds,
    emblem,
    encoded,
    found,
    line_drawing,
    monitor_of,
    page,
    photo,
    wallpaper,
    write,
)


def part(image, left, top, right, bottom):
    return image.crop(
        tuple(round(share * side) for share, side in zip((left, top, right, bottom), image.size * 2, strict=True))
    )


def tile_on(ground, image, side, at):
    ground.paste(ImageOps.contain(image, (side, side)), at)
    return ground


def collage(image):
    sheet = Image.new("RGB", (900, 600), "white")
    tiles = [photo("ihc.png"), photo("retina.jpg"), photo("grass.png"), photo("gravel.png"), image, photo("cell.png")]
    for i, tile in enumerate(tiles):
        sheet.paste(ImageOps.fit(tile, (290, 290)), (i % 3 * 300 + 5, i // 3 * 300 + 5))
    return sheet


def cut_out(image):
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse((image.width * 0.2, image.height * 0.15, image.width * 0.8, image.height * 0.85), 255)
    return Image.composite(image, ImageOps.fit(photo("ihc.png"), image.size), mask)


def photographed(image, stripes):
    wall = tile_on(photo("brick.png").resize((800, 700)), ImageOps.expand(image, 20, "black"), 520, (140, 110))
    seen = wall.transform(wall.size, Image.Transform.PERSPECTIVE, (1.1, 0.12, -40, 0.04, 1.05, -10, 2.5e-4, 1e-4), 3)
    y, x = np.indices((700, 800))
    lit = np.asarray(seen) * (0.55 + x / 2000)[..., None] + (stripes * np.sin(0.7 * x + 0.2 * y) + y / 20)[..., None]
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(1))


def captioned(image, text="NOBODY SAW THIS COMING"):
    image = ImageOps.expand(image, (0, 70, 0, 0), "white")
    write(image, (image.width / 2, 35), text, 36, "black", anchor="mm")
    return write(
        image, (image.width / 2, image.height - 40), text[::-1], 40, anchor="mm", stroke_width=3, stroke_fill="black"
    )


EDITS = {
    "a tenth": lambda image: part(image, 0.35, 0.3, 0.666, 0.616),
    "tile in a screenshot": lambda image: tile_on(page(1366, 768), image, 190, (900, 400)),
    "tile in a tall page": lambda image: tile_on(page(1000, 7000), image, 300, (350, 4800)),
    "tile in a collage": collage,
    "cut-out": cut_out,
    "photo of a screen": lambda image: photographed(image, 12),
    "photo of a print": lambda image: photographed(image, 0),
    "negative": ImageOps.invert,
    "recolour": lambda image: Image.merge("RGB", image.split()[::-1]),
    "sepia": lambda image: ImageOps.colorize(ImageOps.equalize(image.convert("L")), "#301808", "#fff0d0"),
    "poster": lambda image: ImageOps.posterize(ImageEnhance.Contrast(image).enhance(1.5), 3),
    "caption": captioned,
    "thumbnail": lambda image: ImageOps.contain(image, (100, 100)),
    "mirrored and turned": lambda image: ImageOps.mirror(image).rotate(25, Image.Resampling.BICUBIC, expand=True),
}


@pytest.mark.parametrize("name", ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_matches_its_work_alone(watching, edit, name):
    assert found(watching, EDITS[edit](photo(name))) == [name]


@pytest.mark.parametrize(
    "make", [clouds, line_drawing, wallpaper, lambda seed: emblem(["HARBOUR", "MERIDIAN"][seed], 3 + 3 * seed)],
    ids=["smooth", "line drawing", "repeating pattern", "logo"],
)  # fmt: skip
def test_pictures_that_are_not_photos(model, make):
    monitor = monitor_of(model, work=make(0))
    assert found(monitor, ImageOps.contain(part(make(0), 0.03, 0.02, 0.97, 0.96), (300, 300))) == ["work"]
    assert found(monitor, make(1)) == []


def test_the_global_channel_alone_finds_a_smooth_picture(model):
    watchlist = monitor_of(model, work=clouds(2)).watchlist()
    copy = encoded(ImageOps.mirror(clouds(2)).resize((160, 120)), quality=60)
    (match,) = Matcher(model, (Channel.GLOBAL,)).check(copy, watchlist).matches
    assert (match.channels, match.mirrored) == (("global",), True)


@pytest.mark.parametrize(
    "decorate", [captioned, lambda image: ImageOps.expand(image, 60, "black")], ids=["caption", "border"]
)
def test_a_work_that_carries_a_caption_or_border_matches_its_bare_photo(model, decorate):
    assert found(monitor_of(model, work=decorate(photo("chelsea.png"))), photo("chelsea.png")) == ["work"]


def test_one_image_matches_several_works(watching):
    sheet = tile_on(tile_on(page(1200, 800), photo("camera.png"), 380, (40, 90)), photo("rocket.jpg"), 500, (600, 380))
    assert found(watching, sheet) == ["camera.png", "rocket.jpg"]


def test_a_picture_registered_many_times_matches_every_registration(model):
    monitor = monitor_of(model, **{f"{i:02}": photo("coins.png") for i in range(40)})
    assert found(monitor, part(photo("coins.png"), 0.2, 0.1, 0.9, 0.8)) == monitor.works


@pytest.mark.parametrize(
    "weakness", [{"channel": Channel.LOCAL, "votes": 0.4}, {"channel": Channel.GLOBAL, "distance": 0.7}]
)
def test_a_weakly_proposed_picture_matches_both_its_registrations(model, monkeypatch, weakness):
    monitor = monitor_of(model, first=photo("camera.png"), second=photo("camera.png"))
    proposals = [Proposal(id=view_id(id, 0), matrix=np.eye(3), **weakness) for id in (0, 1)]
    monkeypatch.setattr(shortlist, "_proposals", lambda channel, *_: [p for p in proposals if p.channel is channel])
    assert found(monitor, photo("camera.png")) == ["first", "second"]


def test_a_series_does_not_hide_the_true_work(model):
    def in_series(seed):
        return tile_on(photo("coffee.png"), line_drawing(seed), 330, (130, 50))

    monitor = monitor_of(model, **{str(seed): in_series(seed) for seed in range(60)})
    assert "41" in found(monitor, ImageOps.contain(in_series(41), (400, 400)))


def test_a_match_says_where_the_work_lies_and_what_changed(watching):
    sheet = Image.new("RGB", (4000, 3000), "grey")
    sheet.paste(ImageOps.mirror(photo("coffee.png")).resize((2400, 1600)), (2800, 500))
    (match,) = watching.check(encoded(sheet))
    assert np.array(match.outline) == pytest.approx(
        np.array([(5200, 500), (2800, 500), (2800, 2100), (5200, 2100)]), abs=25
    )
    assert (match.work_share, match.image_share) == pytest.approx((0.5, 0.16), abs=0.01)
    assert match.mirrored
    assert match.changes == ("cropped to 50%", "mirrored", "fills 16% of the image")
    assert 0.9 < match.score <= 1


@pytest.mark.parametrize(
    ("degrees", "words"), [(-12, "turned 12 degrees clockwise"), (90, "turned 90 degrees anticlockwise")]
)
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turn_is_named(watching, degrees, words, mirrored):
    image = ImageOps.mirror(photo("camera.png")) if mirrored else photo("camera.png")
    (match,) = watching.check(encoded(image.rotate(degrees, Image.Resampling.BICUBIC, expand=True)))
    assert words in match.changes
    assert match.mirrored == mirrored


def test_both_channels_find_an_exact_copy(watching):
    (match,) = watching.check(encoded(photo("rocket.jpg")))
    assert (match.channels, match.changes) == (("global", "local"), ())
