"""The files of a local index, and which of them can be trusted.

They are only a cache. A file's name holds the span that it copies, with the random stamp of that version, so one from
another database, another model or a history undone by a restore is not used. The name also holds the time at which the
file was written and made durable, so any later write shows without reading the file.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from workers.descriptors import sync
from workers.store import fingerprints
from workers.store.fingerprints import Source, Span

_NAME = re.compile(r"(\d+)-(\d+)-(\d+)-([0-9a-f]{32})-(\d+)\.segment")


@dataclass(frozen=True, kw_only=True)
class SegmentFile:
    path: Path
    span: Span
    size: int
    written_ns: int
    untouched: bool


@dataclass(frozen=True, kw_only=True)
class Cover:
    """How far a folder's files go to make up a source."""

    whole: Span
    chain: list[SegmentFile]  # sound ones that do not overlap, in order
    gaps: list[Span]  # what those leave out


def folder_of(root: Path, source: Source) -> Path:
    return root / source.kept / str(source.shard)


def listed(folder: Path) -> list[SegmentFile]:
    files = []
    for path in sorted(folder.glob("*.segment")):
        if name := _NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # It has just been merged into another.
                stat, written = path.stat(), int(name[5])
                span = Span(after=int(name[1]), last=int(name[2]), version=int(name[3]), stamp=name[4])
                untouched = stat.st_mtime_ns == written
                files.append(
                    SegmentFile(path=path, span=span, size=stat.st_size, written_ns=written, untouched=untouched)
                )
    return files


def cover(connection: Connection, source: Source, whole: Span, files: Sequence[SegmentFile]) -> Cover:
    """List the files before the snapshot begins, so that none is newer than it."""
    stamps = fingerprints.stamps(connection, source, [file.span.version for file in files])
    chain, gaps, covered = [], [], whole.after
    for file in sorted(files, key=lambda file: (file.span.after, -file.span.last, -file.span.version)):
        span = file.span
        if (
            file.untouched
            and stamps.get(span.version) == span.stamp
            and covered <= span.after < span.last <= whole.last
        ):
            gaps.append(replace(whole, after=covered, last=span.after))
            chain.append(file)
            covered = span.last
    gaps.append(replace(whole, after=covered))
    return Cover(whole=whole, chain=chain, gaps=[gap for gap in gaps if gap.after < gap.last])


def publish(folder: Path, drafts: Path, span: Span, write: Callable[[Path], object]) -> None:
    """Have a segment written to a draft, and give it its name once it is durable."""
    name = f"{span.after}-{span.last}-{span.version}-{span.stamp}"
    draft = drafts / name
    for needed in (drafts.parent, drafts, folder):
        needed.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        write(draft)
        sync(draft)
        os.replace(draft, folder / f"{name}-{draft.stat().st_mtime_ns}.segment")
    finally:
        draft.unlink(missing_ok=True)
