import base64
import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.blobs import BlobStore
from workers.outbound import check_url
from workers.records import Arrival, Blob, Sighting
from workers.stream.messages import BadMessage, decode_crawl, encode_crawl

DATA = bytes(range(256))
IMAGE = base64.b64encode(DATA).decode()
RECEIVED = datetime(2030, 1, 1, tzinfo=UTC)
NOON = datetime(2024, 3, 5, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    store = BlobStore(tmp_path_factory.mktemp("blobs"))
    store.create()
    return store


def message(**fields):
    return json.dumps({"url": "https://a.example/é.jpg", "image": IMAGE, **fields}, ensure_ascii=False)


@pytest.fixture(scope="module")
def read(blobs):
    return lambda value: decode_crawl(value.encode() if isinstance(value, str) else value, RECEIVED, blobs)


def test_what_is_written_is_read_back(read, blobs):
    sighting = Sighting(url="https://a.example/1.jpg", page="https://a.example/", seen_at=NOON)
    for content in (DATA, b"", None, Blob(sha256=blobs.put([DATA])[0], size=len(DATA))):
        arrival = Arrival(content=content, sighting=sighting)
        assert read(encode_crawl(arrival)) == arrival


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings(read, encoding):
    assert read(message(extra=[1]).encode(encoding)).sighting.url == "https://a.example/é.jpg"


@pytest.mark.parametrize(
    "image",
    [
        IMAGE.rstrip("="),
        base64.encodebytes(DATA).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(DATA).decode(),
        f"data:image/png;base64,{IMAGE}",
    ],
    ids=["unpadded", "wrapped", "url-safe", "data url"],
)
def test_kinds_of_base64(read, image):
    assert read(message(image=image)).content == DATA


@pytest.mark.parametrize(
    "seen_at",
    [
        "2024-03-05T12:00:00Z",
        "2024-03-05T17:30:00+05:30",
        "2024-03-05T07:00:00.000000000-0500",
        "2024-03-05 12:00:00",
        "Tue, 05 Mar 2024 12:00:00 GMT",
        1709640000,
        1709640000000,
        "1709640000",
    ],
)
def test_times(read, seen_at):
    assert read(message(seen_at=seen_at)).sighting.seen_at == NOON


def test_the_page_and_the_time_are_optional(read):
    sighting = read(message(page=None, seen_at="")).sighting
    assert (sighting.page, sighting.seen_at) == (None, RECEIVED)


@pytest.mark.parametrize(
    ("raw", "stored"),
    [(rb"a\u0000b", "a%00b"), (b"a\tb", "a%09b"), (b"caf\xe9", "caf%E9"), (rb"\ud83d", "%ED%A0%BD"), (b"a b", "a b")],
)
def test_odd_characters_in_a_url(read, raw, stored):
    assert read(b'{"image": "AA==", "url": "%b"}' % raw).sighting.url == stored


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "not JSON"),
        (b"\xff\xd8\xff\xe0", "not JSON"),
        pytest.param("[" * 200_000, "not JSON", id="deep"),
        ("[]", "not a JSON object"),
        ('{"url": "file:///a.jpg"}', "cannot be fetched"),
        ('{"url": "/a.jpg"}', "cannot be fetched"),
        (message(url=" "), '"url" is missing'),
        (message(url=7), '"url" must be a string'),
        (message(image="/tmp/a.jpg"), "not base64"),
        (message(image=None, sha256="../" * 21 + "a"), "64 hexadecimal digits"),
        (message(image=None, sha256="A" * 64), "holds nothing"),
        (message(seen_at="03/05/2024"), "'03/05/2024'"),
        (message(seen_at=20240305), "seen_at"),
        (message(seen_at=True), "seen_at"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_has_a_reason(read, value, reason):
    with pytest.raises(BadMessage, match=reason):
        read(value)


def test_a_missing_blob_store_is_not_the_fault_of_the_message(tmp_path):
    with pytest.raises(OSError, match="No blob store"):
        decode_crawl(message(image=None, sha256="a" * 64).encode(), RECEIVED, BlobStore(tmp_path))


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.lists(st.none())


@settings(deadline=None, derandomize=True)
@given(st.dictionaries(st.sampled_from(["url", "page", "seen_at", "image", "sha256"]), VALUES))
def test_any_message_is_refused_or_fit_to_store(read, fields):
    with suppress(BadMessage):
        sighting = read(json.dumps({"url": "u", "image": IMAGE, **fields})).sighting
        assert b"\0" not in f"{sighting.url}{sighting.page}".encode()


PIECES = st.sampled_from([*":/@[].%#?\\ -0\xad\u2100", "::1", "xn--", "a" * 300, "99999"]) | st.characters()


@settings(deadline=None, derandomize=True, max_examples=500)
@given(st.lists(PIECES, max_size=8).map("".join))
def test_any_url_alone_is_refused_or_fit_to_queue(read, rest):
    """Nothing is requested here."""
    with suppress(BadMessage):
        host = check_url(read(json.dumps({"url": f"http://{rest}"})).sighting.url)
        assert 0 < len(host.encode()) < 1000
        assert "\0" not in host
