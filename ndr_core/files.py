"""Finds picture files in folders, and reads them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ndr_core.errors import NdrError, UnreadablePicture

# Above a 100-megapixel 16-bit TIFF with lossless compression.
MAX_BYTES = 512 * 2**20

TOO_LARGE = f"the file is over the limit of {MAX_BYTES >> 20} MiB: save a smaller version."
# SVG cannot be read, but whoever has it among their pictures should be told so.
SUFFIXES = re.compile(r"\.(jp(e|e?g)|jfif|a?png|gif|webp|avifs?|hei[cf]|tiff?|bmp|p[bgp]m|svgz?)", re.IGNORECASE)


def find_pictures(paths: Iterable[Path]) -> list[Path]:
    """The pictures at and below `paths`, each once. A file that is named directly always counts."""
    found: dict[Path, None] = {}
    for path in paths:
        if path.is_dir():
            found.update(dict.fromkeys(sorted(filter(is_picture, files_below(path)))))
        elif path.exists():
            found[path] = None
        else:
            raise NdrError(f"{path} does not exist: check the path.")
    return list(found)


def read_picture(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > MAX_BYTES else file.read(size + 1)
            if len(data) > size:  # A pipe, or a file that is growing.
                data += file.read(MAX_BYTES - size)
    except OSError as error:
        raise UnreadablePicture(f"the file cannot be read ({error.strerror}): check it and its permissions.") from error
    if max(size, len(data)) > MAX_BYTES:
        raise UnreadablePicture(TOO_LARGE)
    return data


def files_below(root: Path) -> Iterator[Path]:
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


def is_picture(path: Path) -> bool:
    # macOS writes a "._" file of attributes beside each file on a foreign disk.
    if path.name.startswith("._") or not path.is_file():
        return False
    if SUFFIXES.fullmatch(path.suffix):
        return True
    from ndr_core.formats import holds_picture  # Slow to import, and most folders never need it.

    return holds_picture(path, MAX_BYTES)
