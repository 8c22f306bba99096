"""Pictures for the matcher's tests: scikit-image's photos, and drawings."""

import io
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ndr_core import Monitor

NAMES = ["astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "motorcycle_left.png", "rocket.jpg"]
OTHERS = ["gravel.png", "hubble_deep_field.jpg", "ihc.png", "retina.jpg", "page.png", "grass.png"]


@cache
def _photo(name):
    with Image.open(files("skimage.data") / name) as image:
        image.thumbnail((640, 640))
        return image.convert("RGB")


def photo(name):
    return _photo(name).copy()


def grey(name):
    return np.array(photo(name).convert("L"))


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **({"quality": 85} if format == "JPEG" else {}) | options)
    return buffer.getvalue()


def found(monitor, image):
    """The names of the works that an image matches."""
    return sorted(monitor.works[match.work] for match in monitor.check(encoded(image)))


def monitor_of(model, **works):
    monitor = Monitor(model)
    for name, image in works.items():
        monitor.register(encoded(image, quality=92), name)
    return monitor


def write(image, at, text, size, fill="white", **options):
    ImageDraw.Draw(image).text(at, text, fill, ImageFont.load_default(size), **options)
    return image


def page(width, height):
    sheet = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(sheet).rectangle((0, 0, width, 50), "navy")
    sentence = "the quick brown fox jumps over a lazy dog while seven wizards pack my box with liquor jugs"
    words = sentence.split()
    rng = np.random.default_rng(0)
    for y in range(64, height, 24):
        write(sheet, (16, y), " ".join(rng.choice(words, rng.integers(3, width // 45))), 15, "#333")
    return sheet


def clouds(seed, size=(480, 360), knots=5):
    """A smooth picture, with no edge in it."""
    knots = np.random.default_rng(seed).uniform(40, 220, (knots, knots)).astype(np.float32)
    return Image.fromarray(knots).resize(size, Image.Resampling.BICUBIC).convert("RGB")


def line_drawing(seed):
    rng, sheet = np.random.default_rng(seed), Image.new("RGB", (480, 400), "white")
    draw = ImageDraw.Draw(sheet)
    for _ in range(14):
        x, y, w, h = rng.uniform((20, 20, 40, 40), (300, 240, 160, 140))
        draw.arc((x, y, x + w, y + h), rng.uniform(0, 360), rng.uniform(0, 360), "black", 2)
        draw.line(rng.uniform(30, 380, 4).tolist(), "black", 2)
    return sheet


def emblem(name, sides):
    sheet = Image.new("RGB", (400, 400), "white")
    draw = ImageDraw.Draw(sheet)
    draw.ellipse((60, 20, 340, 300), "#0a3d62")
    draw.regular_polygon((200, 160, 110), sides, 12, "#f6b93b")
    draw.rectangle((170, 120, 260, 170), "#b71540")
    return write(sheet, (200, 345), name, 60, "#0a3d62", anchor="mm")


def wallpaper(seed):
    tile = np.array(clouds(seed, (48, 48), 6))
    return Image.fromarray(np.tile(np.where(tile > 130, 215, 60).astype(np.uint8), (8, 10, 1)))
