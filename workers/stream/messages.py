"""The crawl message. docs/messages.md is its specification."""

import json
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import pybase64
from pydantic import TypeAdapter

from ndr_core.errors import NdrError
from ndr_core.files import MAX_BYTES
from workers.blobs import BadBlob, BlobStore
from workers.outbound.addresses import Failure, check_url
from workers.records import Arrival, Blob, Sighting
from workers.text import storable_url

# How much of a faulty value a reason quotes.
QUOTED = 60
# The Web's lifetime and more. A time outside it was written in another unit or format, and would be misread.
YEARS = range(1990, 2200)

_TIME = TypeAdapter(datetime)
_DATA_URL_PREFIX = re.compile(r"\Adata:[^,]{0,200};base64,")
# The URL-safe alphabet, and wrapped lines. Searching for each is far quicker than translating every character.
_RESPELLINGS = {"-": "+", "_": "/", " ": "", "\t": "", "\r": "", "\n": ""}


class BadMessage(NdrError):
    """A crawl message that can never be read. The text is the reason that goes with its dead letter."""


def encode_crawl(arrival: Arrival) -> bytes:
    content, sighting = arrival.content, arrival.sighting
    fields = {"url": sighting.url, "page": sighting.page, "seen_at": iso_time(sighting.seen_at)}
    if isinstance(content, Blob):
        fields["sha256"] = content.sha256
    elif content is not None:
        fields["image"] = pybase64.b64encode_as_string(content)
    return json.dumps(fields).encode()


def decode_crawl(value: bytes | None, received_at: datetime, blobs: BlobStore) -> Arrival:
    """Read a crawl message. Raises BadMessage for the message's faults, and OSError if the blob store is away."""
    fields = _object(value or b"")
    url = _text(fields, "url")
    if not url:
        raise BadMessage('"url" is missing: say where the image was seen')
    page = _text(fields, "page")
    seen_at = received_at if fields.get("seen_at") in (None, "") else read_time(fields["seen_at"])
    sighting = Sighting(url=storable_url(url), page=storable_url(page) or None, seen_at=seen_at)
    if image := _text(fields, "image"):
        return Arrival(content=_bytes(image), sighting=sighting)
    if sha256 := _text(fields, "sha256"):
        return Arrival(content=_blob(sha256.lower(), blobs), sighting=sighting)
    if fields.get("image") == "" and "sha256" not in fields:  # The crawler did download it, and got nothing.
        return Arrival(content=b"", sighting=sighting)
    try:
        check_url(sighting.url)
    except Failure as error:
        raise BadMessage(f'there is no "image" or "sha256", and "url" cannot be fetched: {error}') from None
    return Arrival(content=None, sighting=sighting)


def _object(value: bytes) -> dict[str, Any]:
    try:
        # Crawlers pass on URLs as pages spell them, so raw control characters and undecodable bytes are let through.
        fields = json.loads(value.decode(json.detect_encoding(value), "surrogateescape"), strict=False)
    except (ValueError, RecursionError) as error:
        raise BadMessage(f"not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadMessage("not a JSON object: send one image a message")
    return fields


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if value is not None and not isinstance(value, str):
        raise BadMessage(f'"{name}" must be a string')
    return (value or "").strip()


def read_time(value: object) -> datetime:
    value = value.strip() if isinstance(value, str) else value
    try:
        is_http_date = isinstance(value, str) and re.match(r"[A-Z][a-z]{2}, ", value)
        time = parsedate_to_datetime(str(value)) if is_http_date else _TIME.validate_python(value)
        if time.year in YEARS:
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise BadMessage(f'"seen_at" is {ascii(value)[:QUOTED]}: write it like 2030-01-31T12:00:00Z, or as Unix time')


def _bytes(image: str) -> bytes:
    digits = image[prefix.end() :] if (prefix := _DATA_URL_PREFIX.match(image)) else image
    for spelling, standard in _RESPELLINGS.items():
        if spelling in digits:
            digits = digits.replace(spelling, standard)
    digits = digits.rstrip("=")
    try:
        data = pybase64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise BadMessage('"image" is not base64: it must hold the bytes of the image, not a path or a URL') from None
    if len(data) > MAX_BYTES:
        raise BadMessage(f'"image" is over the limit of {MAX_BYTES:,} bytes')
    return data


def _blob(sha256: str, blobs: BlobStore) -> Blob:
    if not re.fullmatch(r"[0-9a-f]{64}", sha256):
        raise BadMessage('"sha256" must be 64 hexadecimal digits')
    try:
        return Blob(sha256=sha256, size=blobs.size(sha256))
    except BadBlob as error:
        raise BadMessage(str(error)) from None


def iso_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
