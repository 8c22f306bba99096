"""Sample pictures for the demo and the tests: photos that scikit-image bundles, and edited copies of them."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from ndr_core.errors import NdrError

WORKS = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg")
INNOCENT = ("brick.png", "coins.png", "grass.png", "hubble_deep_field.jpg", "ihc.png", "motorcycle_left.png")
# Low enough to add the artefacts of a picture that was saved again for the web.
JPEG_QUALITY = 70


@dataclass(frozen=True, kw_only=True)
class Samples:
    works: Path
    crawl: Path
    copies: dict[str, str]  # the name of each copy in `crawl`, and that of its work
    innocent: list[str]


def photo(name: str) -> Image.Image:
    try:
        path = distribution("scikit-image").locate_file(f"skimage/data/{name}")
    except PackageNotFoundError:
        raise NdrError("The sample photos come with scikit-image: run `pip install scikit-image`.") from None
    with Image.open(str(path)) as picture:
        return picture.convert("RGB")


def _cropped(picture: Image.Image) -> Image.Image:
    return picture.crop((picture.width // 6, picture.height // 8, picture.width * 7 // 8, picture.height * 5 // 6))


def _captioned(picture: Image.Image) -> Image.Image:
    framed = ImageOps.expand(picture, (0, 80, 0, 0), "white")
    ImageDraw.Draw(framed).text((framed.width / 2, 40), "MONDAY AGAIN", "black", anchor="mm", font_size=44)
    return framed


def _in_a_page(picture: Image.Image) -> Image.Image:
    page = Image.new("RGB", (800, 600), "whitesmoke")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 800, 70), "navy")
    draw.text((30, 18), "Ten pictures that we love", "white", font_size=30)
    page.paste(ImageOps.contain(picture, (460, 460)), (40, 110))
    return page


EDITS: dict[str, tuple[str, Callable[[Image.Image], Image.Image]]] = {
    "astronaut-cropped": ("astronaut.png", _cropped),
    "astronaut-in-a-page": ("astronaut.png", _in_a_page),
    "camera-mirrored": ("camera.png", ImageOps.mirror),
    "cat-captioned": ("chelsea.png", _captioned),
    "cat-grey": ("chelsea.png", ImageOps.grayscale),
    "coffee-thumbnail": ("coffee.png", lambda picture: ImageOps.scale(picture, 0.4)),
    "coffee-tilted": ("coffee.png", lambda picture: picture.rotate(12, Image.Resampling.BICUBIC, expand=True)),
    "rocket-brightened": ("rocket.jpg", lambda picture: ImageEnhance.Brightness(picture).enhance(1.3)),
}


TITLES = {
    "astronaut.png": "Portrait of an astronaut",
    "camera.png": "The cameraman",
    "chelsea.png": "Chelsea the cat",
    "coffee.png": "Espresso on wood",
    "rocket.jpg": "Rocket on the pad",
}
# The pages on which the demo's crawl claims to have seen each copy.
PAGES = {
    "astronaut-cropped": ("wall-art.example/posters/space", "daily-news.example/science/crew-named"),
    "astronaut-in-a-page": ("top-ten.example/pictures-that-we-love",),
    "camera-mirrored": ("wall-art.example/posters/vintage",),
    "cat-captioned": ("memes.example/t/monday", "top-ten.example/cats", "memes.example/t/office"),
    "cat-grey": ("wall-art.example/canvas/cats",),
    "coffee-thumbnail": ("corner-cafe.example/menu",),
    "coffee-tilted": ("wall-art.example/kitchen",),
    "rocket-brightened": ("daily-news.example/science/launch-day",),
}


def write_manifest(works: Path) -> None:
    rows = (f"{name},{title},ST-{number}\n" for number, (name, title) in enumerate(TITLES.items(), 101))
    (works / "manifest.csv").write_text(f"file,title,reference\n{''.join(rows)}")


def sightings(name: str) -> list[tuple[str, str]]:
    """Made-up URLs and pages for a file in `crawl`."""
    pages = PAGES.get(Path(name).stem, ("daily-news.example/gallery",))
    return [(f"https://img.{page}/{name}", f"https://{page}") for page in pages]


def write_samples(folder: Path) -> Samples:
    """Fill the folders `works` and `crawl` inside this one."""
    works, crawl = folder / "works", folder / "crawl"
    works.mkdir()
    crawl.mkdir()
    for name in WORKS:
        photo(name).save(works / name)
    for name, (work, edit) in EDITS.items():
        edit(photo(work)).save(crawl / f"{name}.jpg", quality=JPEG_QUALITY)
    innocent = [f"{Path(name).stem}.jpg" for name in INNOCENT]
    for name, saved in zip(INNOCENT, innocent, strict=True):
        photo(name).save(crawl / saved, quality=JPEG_QUALITY)
    copies = {f"{name}.jpg": work for name, (work, _) in EDITS.items()}
    return Samples(works=works, crawl=crawl, copies=copies, innocent=innocent)
