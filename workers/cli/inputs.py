"""Reading the pictures that a command was given."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import find_pictures, read_picture
from workers.chunks import chunked
from workers.cli.output import progress, remark


def pictures_in(paths: Sequence[Path]) -> list[Path]:
    if found := find_pictures(paths):
        return found
    raise NdrError(f"There are no pictures in {', '.join(map(str, paths))}: check the path.")


def read_in_chunks(files: Sequence[Path], description: str) -> Iterator[list[tuple[Path, bytes]]]:
    """The files' contents, under a progress bar. A file that cannot be read is reported and left out."""
    return chunked(_read(files, description), lambda file: len(file[1]))


def _read(files: Sequence[Path], description: str) -> Iterator[tuple[Path, bytes]]:
    skipped = 0
    with progress(description, len(files), "files") as bar:
        for path in files:
            try:
                yield path, read_picture(path)
            except UnreadablePicture as error:
                remark(f"Skipped {path}: {error}")
                skipped += 1
            bar.update()
    if skipped == len(files):
        raise NdrError("None of the files could be read, for the reasons above.")
