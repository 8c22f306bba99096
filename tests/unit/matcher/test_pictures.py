"""Files as people save them."""

import os

import numpy as np
import pytest
from PIL import Image

from ndr_core import NdrError, UnreadablePicture, files
from ndr_core.pictures import decode, preview
from tests.unit.matcher.photos import encoded, grey, line_drawing, photo


@pytest.mark.parametrize(
    ("format", "mode"),
    [*(("PNG", mode) for mode in ("RGB", "P", "LA", "RGBA")), ("JPEG", "CMYK"), ("JPEG", "L"), ("TIFF", "CMYK")]
    + [(format, "RGB") for format in ("GIF", "WEBP", "AVIF", "TIFF", "BMP")],
)
def test_every_format_gives_the_same_pixels(format, mode):
    data = encoded(photo("chelsea.png").convert(mode), format)
    assert np.abs(decode(data).grey - grey("chelsea.png").astype(int)).mean() < (12 if mode == "P" else 4)
    assert preview(data, 100)[0].size == (100, 67)


def test_sixteen_bits():
    data = encoded(Image.fromarray(grey("camera.png").astype(np.uint16) * 257), "PNG")
    assert (decode(data).grey == grey("camera.png")).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = decode(encoded(photo("chelsea.png").rotate(90, expand=True), format, exif=exif))
    assert (picture.width, picture.height) == photo("chelsea.png").size
    assert np.abs(picture.grey - grey("chelsea.png").astype(int)).mean() < 5


@pytest.mark.parametrize("ink", ["black", "white"])
def test_ink_on_nothing_is_seen(ink):
    drawing = Image.new("RGBA", line_drawing(0).size, ink)
    drawing.putalpha(line_drawing(0).convert("L").point(lambda value: 255 - value))
    assert np.ptp(decode(encoded(drawing, "PNG")).grey) == 255


def test_a_large_picture_is_reduced_but_keeps_its_size():
    picture = decode(encoded(photo("coffee.png").resize((6000, 4000))))
    assert (picture.width, picture.height) == (6000, 4000)
    assert picture.grey.size < 2_000_000


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (5000, 2), (13, 13), (60_000, 12)])
def test_any_shape_is_handled(default_matcher, watching, size):
    data = encoded(photo("gravel.png").resize(size), "PNG")
    assert watching.check(data) == []
    assert (default_matcher.describe(data).width, preview(data, 200)[1]) == (size[0], size)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a picture"),
        (encoded(photo("coffee.png"), "PNG")[:5000], "damaged"),
        (encoded(Image.new("1", (14_000, 13_000)), "PNG"), "megapixels"),
    ],
    ids=["empty", "page", "cut short", "huge"],
)
def test_what_cannot_be_read_says_why(data, reason):
    with pytest.raises(UnreadablePicture, match=reason):
        decode(data)


def test_folders_give_their_pictures_by_suffix_or_content(tmp_path):
    (tmp_path / "below").mkdir()
    pictures = [tmp_path / name for name in ("A.JPG", "below/no suffix", "download.php", os.fsdecode(b"\xff.png"))]
    for path in (*pictures, tmp_path / "._A.JPG"):
        path.write_bytes(encoded(photo("coins.png")))
    (tmp_path / "notes.txt").write_text("BM is how a bitmap starts")
    (tmp_path / "below/loop").symlink_to(tmp_path)
    assert files.find_pictures([tmp_path, pictures[0]]) == pictures


def test_a_missing_path_and_an_oversized_file_are_refused(tmp_path):
    with pytest.raises(NdrError, match="does not exist"):
        files.find_pictures([tmp_path / "nowhere"])
    with (tmp_path / "vast.tif").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(UnreadablePicture, match="limit"):
        files.read_picture(tmp_path / "vast.tif")
