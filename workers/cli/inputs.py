"""Reading the pictures that a command was given."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import find_pictures, read_picture
from workers.cli.output import progress, remark

# A chunk shares one transaction and one wait for the disk. These bound its memory and its time under the lock.
CHUNK_FILES, CHUNK_BYTES = 128, 32 << 20


def pictures_in(paths: Sequence[Path]) -> list[Path]:
    if found := find_pictures(paths):
        return found
    raise NdrError(f"There are no pictures in {', '.join(map(str, paths))}: check the path.")


def read_in_chunks(files: Sequence[Path], description: str) -> Iterator[list[tuple[Path, bytes]]]:
    """The files' contents, under a progress bar. A file that cannot be read is reported and left out."""
    chunk: list[tuple[Path, bytes]] = []
    size = skipped = 0
    with progress(description, len(files), "files") as bar:
        for path in files:
            try:
                chunk.append((path, read_picture(path)))
                size += len(chunk[-1][1])
            except UnreadablePicture as error:
                remark(f"Skipped {path}: {error}")
                skipped += 1
            bar.update()
            if len(chunk) >= CHUNK_FILES or size >= CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk
    if skipped == len(files):
        raise NdrError("None of the files could be read, for the reasons above.")
