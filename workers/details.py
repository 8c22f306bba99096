"""What an owner says about a work."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ndr_core.errors import NdrError
from workers.text import printable

# Longer than a stock agency's caption, and more than the keywords that one allows.
MAX_TEXT, MAX_TAGS, MAX_TAG = 2000, 200, 200


@dataclass(frozen=True, kw_only=True)
class Details:
    """None leaves a detail as it is, and an empty value clears it."""

    title: str | None = None
    reference: str | None = None
    tags: list[str] | None = None


def _line(text: str, what: str, limit: int) -> str:
    if len(line := " ".join(text.split())) > limit:
        raise NdrError(f"The {what} is over {limit:,} characters: shorten it.")
    return printable(line)


def details(title: str | None = None, reference: str | None = None, tags: Iterable[str] | None = None) -> Details:
    """Details as typed, each made one line. Each of `tags` may hold several, with commas, semicolons, bars or lines."""
    if tags is not None:
        parts = (_line(part, "tag", MAX_TAG) for text in tags for part in re.split(r"[,;|\r\n]", text))
        if len(tags := list(dict.fromkeys(filter(None, parts)))) > MAX_TAGS:
            raise NdrError(f"There are over {MAX_TAGS} tags: keep the most useful.")
    return Details(
        title=title and _line(title, "title", MAX_TEXT),
        reference=reference and _line(reference, "reference", MAX_TEXT),
        tags=tags,
    )
