"""Works and a crawl of any size, made from a folder of photos."""

import io
import random
from itertools import count, islice

from PIL import Image, ImageOps

from ndr_core.files import find_pictures

# A common size for a picture in a web page.
WEB_SIZE = 640
# The edited versions that are made of each photo. A longer crawl repeats them as new bytes.
VERSIONS = 2


def _edited(path, chance, size):
    with Image.open(path) as photo:
        photo.thumbnail((size, size))
        picture = ImageOps.exif_transpose(photo).convert("RGB")
    left, top, right, bottom = (chance.uniform(0, 0.12) * length for length in picture.size * 2)
    picture = picture.crop((left, top, picture.width - right, picture.height - bottom))
    if chance.random() < 0.25:
        picture = ImageOps.mirror(picture)
    picture.save(file := io.BytesIO(), "JPEG", quality=chance.randint(60, 90))
    return file.getvalue()


def split(folder, works):
    """Up to so many works, and as many other photos."""
    photos = find_pictures([folder.absolute()])
    random.Random(0).shuffle(photos)
    works = min(works, len(photos) // 2)
    return photos[:works], photos[works : 2 * works]


def renewed(contents):
    """The pictures again and again, each time as other bytes: decoders ignore what follows a picture's end."""
    return (data + b"%d" % turn if turn else data for turn in count() for data in contents)


def crawl(works, others, images, size=WEB_SIZE):
    """Yields distinct images, in turn a cropped copy of a work and one of another photo."""
    chance, photos = random.Random(0), [path for pair in zip(works, others, strict=True) for path in pair]
    return islice(renewed([_edited(path, chance, size) for path in (photos * VERSIONS)[:images]]), images)
