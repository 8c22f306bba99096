"""The images that an HTML page shows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from posixpath import splitext
from urllib.parse import urldefrag, urljoin

from selectolax.lexbor import LexborHTMLParser

from ndr_core.files import SUFFIXES
from workers.outbound import Failure, check_url
from workers.text import storable_url

# A candidate of a srcset: a URL, which may hold commas, and its width or density.
_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:\s+(\d+(?:\.\d+)?)[wx])?")
# The parser takes time by the square of a page's depth, and of a tag's attributes. So it is given only the tags that
# matter, and only those with no more separators than any real one has.
_TAG = re.compile(
    rb"""<!--.*?(?:-->|\Z) | <(script|style|title|textarea)[\s>].*?(?:</\1|\Z)
    | (?P<wanted> <(?:img|base|meta)[\s/] (?: [^>=]++ | =\s*+"[^"]*+" | =\s*+'[^']*+' | = )*+ >? )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_SEPARATORS, MAX_SEPARATORS = b" \t\r\n\f/\"'", 2000
# Pages that load lazily keep a placeholder in src, and the picture in one of the others.
_SETS, _SOURCES = ("data-srcset", "srcset"), ("data-src", "data-lazy-src", "data-original", "src")


def names_picture(url: str) -> bool:
    """Whether the URL's path ends in a picture's suffix."""
    return bool(SUFFIXES.fullmatch(splitext(url.partition("?")[0])[1]))


def image_urls(html: bytes, page: str) -> list[str]:
    """Each once, and only those that can be fetched. Of an image that is offered in several sizes, the largest."""
    tags = filter(None, (match["wanted"] for match in _TAG.finditer(html)))
    modest = (tag for tag in tags if len(tag) - len(tag.translate(None, _SEPARATORS)) <= MAX_SEPARATORS)
    document = LexborHTMLParser(b"".join(modest), encoding=True)
    base = page
    found: dict[str, None] = {}
    if declared := document.css_first("base[href]"):
        with suppress(ValueError):
            base = urljoin(page, declared.attributes["href"] or "")
    for link in _links(document):
        with suppress(ValueError, Failure):
            url = storable_url(urldefrag(urljoin(base, link.strip())).url)
            check_url(url)
            found[url] = None
    return [url for url in found if url != page]


def _links(document: LexborHTMLParser) -> Iterator[str]:
    for image in document.css("img"):
        given = image.attributes
        sizes = _CANDIDATE.findall(next(filter(None, map(given.get, _SETS)), ""))
        if sizes := [(float(size or 1), url) for url, size in sizes if not url.startswith("data:")]:
            yield max(sizes)[1]
        elif source := next(filter(None, map(given.get, _SOURCES)), None):
            yield source
    for preview in document.css('meta[property="og:image"][content]'):
        yield preview.attributes["content"] or ""
