"""File names and URLs come from strangers: these functions keep them intact, and harmless."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

# Control characters, line separators, direction overrides, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")
# Where the list separator is a semicolon, a spreadsheet starts a new cell there, and after a line break.
_INNER_FORMULA = re.compile(r"""([;\t\r\n])(?=[ "]{0,9}[=+@-][^;]{0,99}[(|!])""")


def printable(text: str) -> str:
    """The text with backslash escapes in place of whatever could steer a terminal or upset PostgreSQL."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def storable_url(url: str) -> str:
    """The URL with its unprintable characters and undecodable bytes percent-encoded."""

    def encode(found: re.Match[str]) -> str:
        is_raw_byte = "\udc80" <= found[0] <= "\udcff"
        return quote(found[0], errors="surrogateescape" if is_raw_byte else "surrogatepass")

    return _UNPRINTABLE.sub(encode, url.strip())


def file_url(path: Path) -> str:
    """A URL that labels a local file. Links are not followed, so that the file keeps its name."""
    return Path(os.path.abspath(path)).as_uri()


def location(url: str) -> str:
    """How to show a URL: a local file as its real path, anything else as it is."""
    if url.startswith("file:///") and "%00" not in url:
        return os.fsdecode(unquote_to_bytes(url.removeprefix("file://")))
    return url


def is_web_url(url: str | None) -> bool:
    """Whether it is safe to make a link of."""
    return bool(url and re.match(r"https?://", url, re.IGNORECASE))


def _looks_like_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def spreadsheet_text(text: str) -> str:
    """The text in a form that a spreadsheet will not run as a formula."""
    return "'" * _looks_like_formula(text) + _INNER_FORMULA.sub(r"\1'", text)


def spreadsheet_path(path: Path) -> str:
    """The path in a form that is still valid, and that a spreadsheet will not run as a formula."""
    return f"./{path}" if _looks_like_formula(str(path)) else str(path)


def counted(number: int, noun: str) -> str:
    """For example "1 work", "2,000 works"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def first_line(error: BaseException) -> str:
    """One printable line about an error. A database error gives the driver's words, without the statement."""
    cause = getattr(error, "orig", None) or error
    return printable(next(iter(str(cause).strip().splitlines()), type(cause).__name__))
