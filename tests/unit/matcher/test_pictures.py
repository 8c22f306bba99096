"""Files as people save them."""

import os
import threading

import numpy as np
import pytest
from PIL import Image

from ndr_core import Index, Monitor, NdrError, Segment, UnreadablePicture, files, formats
from ndr_core.pictures import decode, decode_views, preview
from tests.unit.matcher.photos import NAMES, clouds, encoded, grey, line_drawing, photo


@pytest.mark.parametrize(
    ("format", "mode"),
    [*(("PNG", mode) for mode in ("RGB", "P", "LA", "RGBA")), ("JPEG", "CMYK"), ("JPEG", "L"), ("TIFF", "CMYK")]
    + [(format, "RGB") for format in ("GIF", "WEBP", "AVIF", "TIFF", "BMP", "PPM")],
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


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("missing", [1, 2, 3000])
def test_a_jpeg_without_its_last_bytes_still_matches(watching, default_matcher, progressive, missing):
    data = encoded(photo("coffee.png"), progressive=progressive)[:-missing]
    assert [watching.works[match.work] for match in watching.check(data)] == ["coffee.png"]
    assert default_matcher.describe(data).protectable


@pytest.mark.parametrize(
    "exif", [b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0nonsense", b"Exif\0\0MM\0*\0\0\0\x08\0\x09\x01"]
)
def test_broken_exif_is_ignored(exif):
    assert (decode(encoded(photo("coins.png"), exif=exif)).grey == decode(encoded(photo("coins.png"))).grey).all()


def animation(frames, format):
    first, *rest = (frame.resize((320, 240)) for frame in frames)
    return encoded(
        first, format, save_all=True, append_images=rest, duration=100, **({"speed": 10} if format == "AVIF" else {})
    )


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_matches_by_any_frame_live_and_in_the_archive(watching, default_matcher, format):
    data = animation([clouds(0), photo("coffee.png"), clouds(1), photo("chelsea.png")], format)
    checked = default_matcher.check(data, watching.watchlist())
    assert {watching.works[match.work]: match.frame for match in checked.matches} == {"coffee.png": 1, "chelsea.png": 3}
    work = default_matcher.describe(encoded(photo("chelsea.png"))).fingerprint
    assert default_matcher.suspects([work], Index([Segment.build([(5, checked.fingerprint)])])) == [5]
    assert np.abs(np.array(preview(data, 320, 3)[0], int) - photo("chelsea.png").resize((320, 240))).mean() < 10


def test_an_animated_work_is_found_by_any_frame_until_it_is_removed(default_matcher):
    work = default_matcher.describe(animation([Image.new("RGB", (9, 9)), *map(photo, NAMES[:3])], "GIF"))
    segment = Segment.build([(7, work.fingerprint)])
    assert (work.protectable, len(segment)) == (True, 1)
    for name in NAMES[:3]:
        assert [match.work for match in default_matcher.check(encoded(photo(name)), Index([segment])).matches] == [7]
        assert default_matcher.check(encoded(photo(name)), Index([segment], {7})).matches == []


def test_a_segment_that_is_built_in_steps_keeps_every_view(default_matcher, tmp_path, monkeypatch):
    monkeypatch.setattr("ndr_core.segments.STEP", 2)
    entries = [(7, default_matcher.describe(animation(map(photo, NAMES[:3]), "GIF")).fingerprint)]
    whole, stepped = Segment.build(entries), Segment.build(entries, into=tmp_path / "segment")
    assert len(whole.ids) == 3
    assert stepped.ids.tolist() == whole.ids.tolist()


def test_a_long_animation_keeps_its_most_different_frames():
    panning = [clouds(0, (900, 240), 12).crop((x, 0, x + 320, 240)) for x in range(0, 560, 8)]
    frames = [
        view.frame for view in decode_views(animation([*panning[:37], photo("rocket.jpg"), *panning[37:]], "GIF"))
    ]
    assert len(frames) == 16
    assert {0, 37} < set(frames)


def test_an_animation_is_read_as_far_as_it_goes():
    data = animation(map(photo, NAMES[:4]), "GIF")
    assert [view.frame for view in decode_views(data[:-5000])] == [0, 1, 2]


def test_an_animation_past_the_limit_is_refused():
    first, *rest = (Image.new("L", (2, 2), i % 2 * 255) for i in range(formats.MAX_FRAMES + 1))
    with pytest.raises(UnreadablePicture, match="2,000 frames"):
        decode_views(encoded(first, "GIF", save_all=True, append_images=rest))


@pytest.mark.parametrize("ground", ["white", "black"])
def test_a_cut_out_matches_on_either_ground_as_work_and_as_image(model, ground):
    cut_out = photo("astronaut.png")
    cut_out.putalpha(
        photo("gravel.png").convert("L").resize((20, 20)).resize(cut_out.size).point(lambda v: 255 * (v > 125))
    )
    flat = Image.new("RGB", cut_out.size, ground)
    flat.paste(cut_out, mask=cut_out)
    pair = encoded(cut_out, "PNG"), encoded(flat)
    for work, image in (pair, pair[::-1]):
        monitor = Monitor(model)
        monitor.register(work)
        assert len(monitor.check(image)) == 1


def test_what_lies_under_full_transparency_is_not_seen(watching):
    hidden = photo("coffee.png")
    hidden.putalpha(0)
    assert watching.check(encoded(hidden, "PNG")) == []


def test_a_large_picture_is_reduced_but_keeps_its_size():
    picture = decode(encoded(photo("coffee.png").resize((6000, 4000))))
    assert (picture.width, picture.height) == (6000, 4000)
    assert picture.grey.size < 2_000_000


@pytest.mark.parametrize("size", [(1, 2), (3, 2000), (5000, 2), (13, 13), (60_000, 12)])
def test_any_shape_is_handled(default_matcher, watching, size):
    data = encoded(photo("gravel.png").resize(size), "PNG")
    assert watching.check(data) == []
    assert (default_matcher.describe(data).width, preview(data, 200)[1]) == (size[0], size)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "an HTML page"),
        (b'<?xml version="1.0"?>\n<!-- <html> -->\n<svg xmlns="http://www.w3.org/2000/svg"/>', "an SVG drawing"),
        (b"<!-- -->" * 600, "^this is not a picture"),
        (encoded(Image.new("P", (1, 1)), "GIF", transparency=0), "a tracking pixel"),
        (encoded(photo("coffee.png"))[:100], "damaged"),
        (encoded(photo("coffee.png"), "PNG")[:5000], "damaged"),
        (encoded(Image.new("1", (14_000, 13_000)), "PNG"), "megapixels"),
    ],
    ids=["empty", "page", "drawing", "comments", "pixel", "header only", "cut short", "huge"],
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
    with (tmp_path / "vast").open("wb") as file:
        file.write(b"RIFF\0\0\0\0WEBPVP8 ")
        file.truncate(files.MAX_BYTES + 1)
    (path,) = files.find_pictures([tmp_path])
    with pytest.raises(UnreadablePicture, match="limit"):
        files.read_picture(path)


def test_a_pipe_is_read_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[bytes(1000)]).start()
    assert len(files.read_picture(pipe)) == 1000
    threading.Thread(target=pipe.write_bytes, args=[bytes(1001)]).start()
    with pytest.raises(UnreadablePicture, match="limit"):
        files.read_picture(pipe)
