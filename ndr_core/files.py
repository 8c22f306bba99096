"""Finds picture files in folders, and reads them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ndr_core.errors import NdrError, UnreadablePicture

# Above a 100-megapixel 16-bit TIFF with lossless compression.
MAX_BYTES = 512 * 2**20

SUFFIXES = frozenset(
    {
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".apng",
        ".gif",
        ".webp",
        ".avif",
        ".heic",
        ".heif",
        ".tif",
        ".tiff",
        ".bmp",
    }
)


def find_pictures(paths: Iterable[Path]) -> list[Path]:
    """The pictures at and below `paths`, each once. A file that is named directly always counts."""
    found: dict[Path, None] = {}
    for path in paths:
        if path.is_dir():
            found.update(dict.fromkeys(sorted(filter(_is_picture, _files_below(path)))))
        elif path.exists():
            found[path] = None
        else:
            raise NdrError(f"{path} does not exist: check the path.")
    return list(found)


def read_picture(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadablePicture(f"the file is over the limit of {MAX_BYTES >> 20} MiB: save a smaller version.")
        return path.read_bytes()
    except OSError as error:
        raise UnreadablePicture(f"the file cannot be read ({error.strerror}): check it and its permissions.") from error


def _files_below(root: Path) -> Iterator[Path]:
    """Follows links to folders, each folder once, so that a loop of links ends."""

    def refuse(error: OSError) -> None:
        raise NdrError(f"{error.filename} cannot be listed ({error.strerror}): check its permissions.")

    seen = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(folder, name) for name in names)


def _is_picture(path: Path) -> bool:
    # macOS writes a "._" file of attributes beside each file on a foreign disk.
    if path.name.startswith("._") or not path.is_file():
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    from ndr_core.pictures import (
        looks_like_picture,  # Slow to import, and most folders never need it.
    )

    return looks_like_picture(path)
