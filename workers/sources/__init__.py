"""Crawls as files: pictures, WARC archives and lists of URLs."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import MAX_BYTES, SUFFIXES, files_below, is_picture, read_picture
from ndr_core.formats import holds_picture, starts_like_picture
from workers.records import Arrival, Opener, Sighting, Skipped
from workers.sources import url_lists
from workers.sources.warc import HEAD_BYTES, Archives
from workers.text import file_url

STANDARD_INPUT = Path("-")
# In a folder, only these count besides pictures: a stray text file must not set off downloads.
FOLDER_ENDINGS = (".warc", ".warc.gz", ".urls")
LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".list", ".lst", ".urls")
UNREAD_LIST_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".json", ".jsonl", ".parquet")

_GZIP = b"\x1f\x8b"


def is_input(path: Path) -> bool:
    """Whether a file that was found in a folder counts."""
    if path.name.lower().endswith(FOLDER_ENDINGS):
        return path.is_file() and not path.name.startswith("._")
    return is_picture(path)


def find(paths: Sequence[Path]) -> list[Path]:
    """The files to read, each once. One that is named directly always counts."""
    found: dict[Path, None] = {}
    for path in paths:
        if path != STANDARD_INPUT and not path.exists():
            hint = "; to fetch URLs, list them in a file" if path.parts[0] in ("http:", "https:") else ""
            raise NdrError(f"{path} does not exist: check the path{hint}.")
        is_folder = path != STANDARD_INPUT and path.is_dir()
        found.update(dict.fromkeys(sorted(filter(is_input, files_below(path))) if is_folder else [path]))
    if not found:
        where = ", ".join(map(str, paths))
        raise NdrError(f"There are no pictures or WARC files in {where}: check the path, or name the list of URLs.")
    return list(found)


def read(files: Sequence[Path], *, linked: bool) -> Iterator[Arrival | Skipped]:
    """All that the files hold. With `linked`, also the URLs of the images that archived pages show."""
    archives = Archives(linked=linked)
    for path in files:
        try:
            yield from _read(path, archives)
        except UnreadablePicture as error:
            yield Skipped(source=str(path), reason=str(error))
        except OSError as error:
            yield Skipped(source=str(path), reason=f"the file cannot be read ({error.strerror or error})")
    yield from archives.revisited()


def _read(path: Path, archives: Archives) -> Iterator[Arrival | Skipped]:
    is_pipe = path == STANDARD_INPUT or not path.is_file()
    piped = read_picture(Path("/dev/stdin") if path == STANDARD_INPUT else path) if is_pipe else b""
    opener: Opener = lambda: io.BytesIO(piped) if is_pipe else path.open("rb")  # noqa: E731
    with opener() as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(_GZIP):
        opener = partial(_unzipped, opener)
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(head, HEAD_BYTES)

    name = path.name.lower().removesuffix(".gz")
    pictorial = starts_like_picture(head)
    if pictorial and name.endswith(LIST_SUFFIXES) and not is_pipe:
        pictorial = holds_picture(path, MAX_BYTES)  # A list may start with "BMW".
    if head.lstrip().startswith(b"WARC/") or (name.endswith(".warc") and not pictorial):
        yield from archives.read(str(path), opener)
    elif name.endswith(UNREAD_LIST_SUFFIXES) and not pictorial:
        yield Skipped(source=str(path), reason="it is no picture. If it lists URLs, save it as CSV or plain text")
    elif not pictorial and (is_pipe or name.endswith(LIST_SUFFIXES) or _starts_as_list(name, head)):
        yield from url_lists.read(str(path), opener)
    else:
        sighting = Sighting(url=file_url(path), seen_at=datetime.now(UTC))
        yield Arrival(content=piped if is_pipe else read_picture(path), sighting=sighting)


@contextmanager
def _unzipped(opener: Opener) -> Iterator[io.BufferedIOBase]:
    with opener() as file, gzip.GzipFile(fileobj=file) as content:
        yield content


def _starts_as_list(name: str, head: bytes) -> bool:
    """A failed download may hold a URL, so what is named as a picture never counts."""
    return url_lists.starts_with_url(head) and not SUFFIXES.fullmatch(Path(name).suffix)
