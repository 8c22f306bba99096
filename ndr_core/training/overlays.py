"""Edits that draw on a picture or around it. The same seed draws the same mark on any picture."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from ndr_core.arrays import Bytes
from ndr_core.geometry import Box
from ndr_core.training.edits import Copy, Edit, any_grey, between, shift, turning

LETTERS = np.array(list("eeeeetttaaaooiinnsshhrrddllcumwfgypbvk"))


def sentence(rng: Generator, words: int) -> str:
    return " ".join("".join(rng.choice(LETTERS, rng.integers(2, 9))) for _ in range(words))


@lru_cache(128)
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(7, size))


def pen(copy: Copy) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    canvas = Image.fromarray(copy.grey).copy()
    return canvas, ImageDraw.Draw(canvas)


def padded(copy: Copy, left: int, top: int, right: int, bottom: int, grey: int) -> Copy:
    return copy.moved(np.pad(copy.grey, ((top, bottom), (left, right)), constant_values=grey), shift(left, top))


def inked(copy: Copy, cover: Bytes, grey: int, opacity: float) -> Copy:
    return copy.showing(copy.grey + (np.float32(grey) - copy.grey) * cover * np.float32(opacity / 255))


def caption(copy: Copy, rng: Generator) -> Copy:
    if rng.random() < 0.5:
        top, bottom = (round(copy.box.height * rng.choice([0, rng.uniform(0.1, 0.3)])) for _ in "ab")
        copy = padded(copy, 0, top, 0, bottom, any_grey(rng))
    canvas, draw = pen(copy)
    size, ink = round(canvas.width / rng.uniform(6, 16)), int(rng.choice([0, 255, 255]))
    for level in rng.choice([0.07, 0.1, 0.2, 0.3, 0.5, 0.8, 0.88, 0.93], rng.integers(1, 5), replace=False):
        at, text = ((canvas.width / 2, canvas.height * level), sentence(rng, int(rng.integers(2, 5))).upper())
        draw.text(at, text, ink, font(size), "mm", stroke_width=int(rng.integers(4)), stroke_fill=255 - ink)
    return copy.showing(np.array(canvas))


def watermark(copy: Copy, rng: Generator) -> Copy:
    """Translucent writing, repeated over the whole picture."""
    height, width = copy.grey.shape
    size, text = max(8, round(width / rng.uniform(7, 18))), sentence(rng, 2)
    tile = Image.new(
        "L", (round(font(size).getlength(text) + size * rng.uniform(0.5, 3)), round(size * rng.uniform(1.7, 4)))
    )
    ImageDraw.Draw(tile).text((0, 0), text, 255, font(size), stroke_width=int(rng.random() < 0.2))
    slant = turning(copy.box, rng.choice([0, rng.uniform(-45, 45)]))[:2]
    cover = cv2.warpAffine(np.array(tile), slant, (width, height), borderMode=cv2.BORDER_WRAP)
    return inked(copy, np.asarray(cover, np.uint8), int(rng.choice([255, 255, 255, 128, 0])), rng.uniform(0.25, 0.75))


def logo(copy: Copy, rng: Generator) -> Copy:
    """An emblem and a name, on a plate or bare, mostly in a corner."""
    plate = Image.new("L", (400, 110))
    draw = ImageDraw.Draw(plate)
    draw.regular_polygon((55, 55, 42), int(rng.integers(3, 9)), int(rng.integers(90)), int(rng.integers(140, 256)))
    draw.text((110, 55), sentence(rng, 3).title(), 255, font(int(rng.integers(30, 64))), "lm")
    height, width = copy.grey.shape
    wide = max(4, round(min(width, height) * rng.uniform(0.3, 0.75)))
    high = max(1, wide * 110 // 400)
    across, down = rng.choice([0.03, 0.97], 2) if rng.random() < 0.85 else (0.5, rng.uniform(0.3, 0.95))
    x, y = round((width - wide) * across), round((height - high) * down)
    cover, ink, opacity = (np.zeros_like(copy.grey), int(rng.choice([0, 255, 255])), rng.choice([1, 1, 0.6]))
    if rng.random() < 0.6:
        cover[y : y + high, x : x + wide] = 255
        copy = inked(copy, cover, abs(235 - ink), opacity)
    cover[y : y + high, x : x + wide] = np.asarray(plate.resize((wide, high), Image.Resampling.LANCZOS))
    return inked(copy, cover, ink, opacity)


def stickers(copy: Copy, rng: Generator) -> Copy:
    canvas, draw = pen(copy)
    for _ in range(rng.integers(1, 5)):
        w, h = min(canvas.size) * rng.uniform(0.2, 0.45) * np.array([between(rng, 0.8, 1.4), 1])
        x, y = rng.uniform(0, canvas.width - w), rng.uniform(0, canvas.height - h)
        shape = draw.ellipse if rng.random() < 0.6 else draw.rectangle
        shape((x, y, x + w, y + h), int(rng.integers(256)), any_grey(rng), int(rng.integers(4)))
        draw.text((x + w / 2, y + h / 2), sentence(rng, 1)[:5], any_grey(rng), font(round(h / 3.5)), "mm")
    return copy.showing(np.array(canvas))


def scribble(copy: Copy, rng: Generator) -> Copy:
    canvas, draw = pen(copy)
    for _ in range(rng.integers(1, 5)):
        path = rng.random((rng.integers(2, 6), 2)) * canvas.size
        draw.line(path.ravel().tolist(), any_grey(rng), max(1, round(min(canvas.size) * between(rng, 0.005, 0.03))))
    return copy.showing(np.array(canvas))


def border(copy: Copy, rng: Generator) -> Copy:
    across, down = (round(side * rng.choice([0, 0.03, 0.06, 0.12, 0.25])) for side in copy.grey.shape[::-1])
    return padded(copy, across, down, across, down, any_grey(rng))


def frame(copy: Copy, rng: Generator) -> Copy:
    """A carved moulding."""
    carving = cv2.GaussianBlur(rng.standard_normal((120, 120), np.float32), (0, 0), rng.uniform(0.7, 2))
    moulding = 120 + carving * (rng.uniform(10, 50) / carving.std())
    for depth in range(14):
        moulding[depth : 120 - depth, depth : 120 - depth] += rng.normal(0, 12)
    share = rng.uniform(0.06, 0.2)
    across, down = (round(side * share) for side in copy.grey.shape[::-1])
    framed = padded(copy, across, down, across, down, 0)
    ground = cv2.resize(moulding, framed.grey.shape[::-1], interpolation=cv2.INTER_CUBIC)
    ground[down : down + copy.grey.shape[0], across : across + copy.grey.shape[1]] = copy.grey
    return framed.showing(ground)


def lettered_page(rng: Generator, width: int, height: int) -> Bytes:
    """A web page: a bar, boxes and lines of text."""
    paper = int(rng.choice([255, 255, 246, 24, 0]))
    page = Image.new("L", (width, height), paper)
    draw, size = ImageDraw.Draw(page), int(rng.integers(11, 22))
    draw.rectangle((0, 0, width, rng.uniform(0.03, 0.09) * height), int(rng.integers(256)))
    for _ in range(rng.integers(4)):
        draw.rectangle(
            Box(*rng.random(2) * page.size, *rng.uniform(20, 200, 2)).corners()[::2].ravel().tolist(), any_grey(rng)
        )
    grey, lines = np.array(page), []
    for _ in range(4):
        line = Image.new("L", (width, round(size * 1.5)))
        ImageDraw.Draw(line).text(
            (size, 0), sentence(rng, int(rng.integers(2, 3 + width // (4 * size)))), 255, font(size)
        )
        lines.append(np.array(line) / 255)
    for y in range(height // 10, height - len(lines[0]), len(lines[0])):
        if rng.random() < 0.65:
            strip = grey[y : y + len(lines[0])]
            strip[:] = strip + (abs(230.0 - paper) - strip) * lines[rng.integers(4)]
    return grey


OVERLAYS: list[Edit] = [
    caption,
    caption,
    watermark,
    watermark,
    logo,
    stickers,
    stickers,
    stickers,
    scribble,
    border,
    frame,
]
