"""The page that `ndr scan --report` writes: each work beside its copies, in one file that loads nothing."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from ndr_core import Match
from ndr_core.errors import UnreadablePicture
from ndr_core.files import read_picture
from ndr_core.pictures import preview
from workers.cli.output import progress
from workers.text import counted, printable

# Large enough to judge a copy by, at about 15 KB a picture.
SIDE, QUALITY = 360, 70

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>ndr: matches</title>
<style>
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 1400px; margin: 0 auto; padding: 8px 20px }
section { display: grid; grid-template-columns: minmax(0, 1fr) minmax(0, 3fr); gap: 24px; align-items: start;
  padding: 20px 0; border-top: 1px solid #8885; content-visibility: auto; contain-intrinsic-size: auto 380px }
section > figure { position: sticky; top: 8px }
section > div { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 260px), 1fr)); gap: 20px }
figure { margin: 0 }
svg { display: block; width: 100%; height: 260px; background: #8882; border-radius: 6px }
polygon { fill: none; stroke: #f0a; stroke-width: 3; vector-effect: non-scaling-stroke }
figcaption { margin-top: 6px; overflow-wrap: anywhere }
small { display: block; opacity: .7 }
@media (max-width: 640px) { section { grid-template-columns: 1fr 1fr; gap: 12px } svg { height: 160px } }
</style>
<h1>Matches</h1>
"""


def write_report(path: Path, matches: Iterable[tuple[Path, Path, Match]], summary: str) -> None:
    """Each match is an image, a work and what joins them. Works with the most copies come first."""
    copies: defaultdict[Path, list[tuple[Path, Match]]] = defaultdict(list)
    for image, work, match in matches:
        copies[work].append((image, match))
    with path.open("w", encoding="utf-8") as file, progress("Writing the report", len(copies), "works") as bar:
        file.write(f"{_HEAD}<p>{escape(summary)}</p>\n")
        for work, found in sorted(copies.items(), key=lambda item: -len(item[1])):
            file.writelines(_section(work, found))
            bar.update()


def _section(work: Path, copies: list[tuple[Path, Match]]) -> Iterator[str]:
    yield "<section>" + _figure(work, "Work", f"found in {counted(len(copies), 'image')}") + "<div>"
    for image, match in sorted(copies, key=lambda copy: -copy[1].score):
        yield _figure(image, f"{match.score:.1%}", ", ".join(match.changes) or "the whole picture", match)
    yield "</div></section>\n"


def _figure(path: Path, title: str, detail: str, match: Match | None = None) -> str:
    caption = f"<figcaption><b>{title}</b> {escape(detail)}<small>{escape(printable(str(path)))}</small></figcaption>"
    try:
        picture, (width, height) = preview(read_picture(path), SIDE)
    except UnreadablePicture:
        return f"<figure><p>This file has changed since it was scanned.</p>{caption}</figure>"
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY, comment=b"")
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    outline = f'<polygon points="{" ".join(f"{x},{y}" for x, y in match.outline)}"/>' if match else ""
    shown = f'<image width="{width}" height="{height}" preserveAspectRatio="none" href="{source}"/>{outline}'
    frame = f'role="img" aria-label="{"Copy" if match else "Work"}" viewBox="0 0 {width} {height}"'
    return f"<figure><svg {frame}>{shown}</svg>{caption}</figure>"
