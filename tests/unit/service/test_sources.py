"""Reading files only: no URL here is ever requested."""

import gzip
import io
import os
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ndr_core.errors import NdrError
from ndr_core.files import MAX_BYTES
from workers import sources
from workers.records import Arrival, Skipped
from workers.sources import url_lists, watching
from workers.sources.pages import image_urls
from workers.sources.warc import Archives

A, B, PAGE = "https://a.example/w_3,h_2/café.jpg", "https://b.example/i?id=2;x", "https://a.example/page"


def png(shade):
    file = io.BytesIO()
    Image.new("L", (8, 8), shade).save(file, "PNG")
    return file.getvalue()


RED, BLUE = png(1), png(2)


@pytest.fixture
def read(tmp_path):
    def read(name, data, linked=False):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return summary(sources.read([tmp_path / name], linked=linked))

    return read


def summary(found):
    return [
        each.reason if isinstance(each, Skipped) else (each.sighting.url, each.sighting.page, each.content)
        for each in found
    ]


def record(kind, url, block, *headers):
    lines = ["WARC/1.0", f"WARC-Type: {kind}", f"WARC-Target-URI: {url}", "WARC-Date: 2024-03-05T12:00:00Z", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(block)}", "", ""]).encode() + block + b"\r\n\r\n"


def response(url, body, *headers, kind="response", status="200 OK", digest="sha1:X"):
    block = "\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode() + body
    return record(kind, url, block, f"WARC-Payload-Digest: {digest}")


def request(url, page):
    return record("request", url, f"GET / HTTP/1.1\r\nreferer: {page}\r\n\r\n".encode())


PACKINGS = {
    "plain": b"".join,
    "each zipped": lambda records: b"".join(map(gzip.compress, records)),
    "zipped whole": lambda records: gzip.compress(b"".join(records)),
}


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_warc_file_under_any_name(read, pack):
    zipped = gzip.compress(BLUE)
    chunks = b"5\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (zipped[:5], len(zipped) - 5, zipped[5:])
    records = [
        request(A, PAGE),
        response(f"<{A}>", RED, "Content-Type: text/html"),
        response(PAGE, b"<html><img src=a.jpg>", "Content-Type: text/html"),
        response(B, chunks, "Transfer-Encoding: Chunked", "Content-Encoding: gzip"),
        request(B, "https://b.example/"),
        response("https://a.example/gone.png", RED, status="404 Not Found"),
        record("resource", "urn:shot:1", RED, "Content-Type: image/png"),
        response("https://a.example/empty", b"", "Content-Type: image/gif"),
    ]
    assert read("crawl.jpg", pack(records)) == [
        (A, PAGE, RED),
        (B, "https://b.example/", BLUE),
        ("urn:shot:1", None, RED),
        ("https://a.example/empty", None, b""),
    ]


def test_an_archived_image_keeps_its_time():
    (found,) = Archives(linked=False).read("a", lambda: io.BytesIO(response(A, RED)))
    assert found.sighting.seen_at == datetime(2024, 3, 5, 12, tzinfo=UTC)


def test_common_crawl_has_pages_whose_images_are_fetched(read):
    headers = ["Content-Type: text/html", "X-Crawler-Content-Encoding: gzip", "X-Crawler-Transfer-Encoding: chunked"]
    records = [request(PAGE, ""), response(PAGE, b'<img src="/a.jpg">', *headers), record("metadata", PAGE, b"a: 1")]
    data = PACKINGS["each zipped"](records)
    assert "--linked" in read("CC-MAIN.warc.gz", data)[0]
    assert read("CC-MAIN.warc.gz", data, linked=True) == [("https://a.example/a.jpg", PAGE, None)]


def test_the_images_of_a_page():
    html = """
        <meta charset=latin1><base href="/img/"><meta property="og:image" content="//b.example/og.jpg">
        <img src=" café.jpg#top "><img src="café.jpg"><img src=""><img src><img src="http://[">
        <div><p><img src="data:image/svg+xml,<svg/>" data-src="lazy.jpg"></div><img src="file:///a.jpg">
        <!-- <img src="comment.jpg"> --><script>"<img src='script.jpg'>"</script>
        <img src="small.jpg" srcset="w_1,h_1/a.jpg 320w,w_9,h_9/a.jpg 1080w, b.jpg 640w">
    """
    names = ["café.jpg", "lazy.jpg", "w_9,h_9/a.jpg"]
    expected = [*(f"https://a.example/img/{name}" for name in names), "https://b.example/og.jpg"]
    assert image_urls(html.encode("latin1"), PAGE) == expected


def test_a_revisit_is_a_sighting_of_an_image_in_any_archive(tmp_path):
    revisits = [
        response(B, b"", "Content-Type: image/png", kind="revisit", digest=each) for each in ("sha1:R", "sha1:S")
    ]
    (tmp_path / "1.warc").write_bytes(request(B, PAGE) + b"".join(revisits))
    (tmp_path / "2.warc").write_bytes(response(A, RED, digest="sha1:R"))
    first, second, missing = summary(sources.read(sources.find([tmp_path]), linked=False))
    assert (first, second, "earlier archive" in missing) == ((A, None, RED), (B, PAGE, RED), True)


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_warc_file_that_is_cut_anywhere_gives_whole_images_and_says_so(pack, tmp_path):
    first, data = pack([response(A, RED)]), pack([response(A, RED), response(B, BLUE)])
    for end in range(len(first) + 12, len(data) - 8):
        (tmp_path / "a.warc").write_bytes(data[:end])
        found = list(sources.read([tmp_path / "a.warc"], linked=False))
        assert [each.content for each in found if isinstance(each, Arrival)] in ([RED], [RED, BLUE])
        assert [each.grave for each in found if isinstance(each, Skipped)] == [True]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.data())
def test_no_damage_to_a_warc_file_is_a_crash(data):
    whole = (
        request(A, PAGE)
        + response(A, RED, "Transfer-Encoding: chunked")
        + response(PAGE, b"<img src=a>", "Content-Type: html")
    )
    start = data.draw(st.integers(0, len(whole)))
    damaged = whole[:start] + data.draw(st.binary(max_size=4)) + whole[start + data.draw(st.integers(0, 40)) :]
    assert {type(each) for each in Archives(linked=True).read("a", lambda: io.BytesIO(damaged))} <= {Arrival, Skipped}


def test_what_is_over_the_limit_is_refused_in_little_memory(tmp_path):
    head = response(A, RED).replace(b"Content-Length: ", b"Content-Length: 6000000")
    size = int(head.partition(b"Content-Length: ")[2].split()[0])
    with (tmp_path / "a.warc").open("wb") as file:  # Both files are sparse.
        file.write(head)
        file.seek(head.index(b"HTTP/1.1") + size)
        file.write(b"\r\n\r\n" + response(B, BLUE))
    for name in ("b.jpg", "c.warc", "d.urls"):
        (tmp_path / name).write_bytes(b"")
        os.truncate(tmp_path / name, 100 * MAX_BYTES)
    tracemalloc.start()
    found = summary(sources.read(sources.find([tmp_path]), linked=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each if isinstance(each, tuple) else "over the limit" in each for each in found] == [
        *(True, (B, None, BLUE)),
        *(True, False, True),
    ]
    assert peak < 30 << 20


@pytest.mark.parametrize(
    "text",
    [
        f"{A} {PAGE}\n{B}",
        f"# From https://c.example/\r\n\r\n  {A}\t{PAGE}  \r\n{B} # the other\r\n",
        f"BMW links\r{A},{PAGE},2024-03-05\r{B},\r",
        f'"{A}";"{PAGE}"\n"{B}";""\n',
        f"- {PAGE} {A}\n- {B}\n",
        f'url,page\n"{A}",{PAGE}\n{B},\n',
        f'sep=;\nLinks, March;;;\n;;;\nID;Page URL;Title;Image\n1;{PAGE};"two\nlines";{A}\n2;;;"{B}"\n;;;\n',
        f"url\tthumbnail\n{PAGE}\t{A}\n\t{B}\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_lists_as_people_write_them(read, text, encoding):
    assert read("urls.csv", text.encode(encoding)) == [(A, PAGE, None), (B, None, None)]


def test_a_list_may_be_zipped_or_have_any_name(read):
    assert read("urls.txt.gz", gzip.compress(A.encode())) == read("urls", A) == [(A, None, None)]
    assert read("picture.txt", RED)[0][2] == RED


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{A}\na.example/b.jpg", "must start with http"),
        (f"file:///a.jpg\n{A}", "must start with http"),
        (f"url,title\n{B},dog\n{A},cat", "more cells than the header"),
        (f'url,title\n{B},"cat\n{B},dog\n', "from line 2 on"),
        (f"link,source\n{B},{PAGE}", "call that one image_url"),
        ("Read more at https://a.example/ soon", "lists no URL"),
        ("", "lists no URL"),
    ],
)
def test_what_is_unclear_in_a_list_is_named(read, text, reason):
    assert reason in next(each for each in read("urls.txt", text) if isinstance(each, str))


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([A, B, "url", "page", *'\n\r,;\t"# \0', "http://", "http://["])).map("".join))
def test_any_list_gives_only_urls_that_can_be_stored(text):
    for found in url_lists.read("a", lambda: io.BytesIO(text.encode())):
        assert isinstance(found, Skipped) or (
            found.sighting.url.startswith("http") and found.sighting.url.isprintable()
        )


def test_stray_files_in_a_folder_are_not_read(tmp_path):
    (tmp_path / "notes.txt").write_text(A)
    with pytest.raises(NdrError, match="no pictures"):
        sources.find([tmp_path])
    for name in ("a", "b.warc.gz", "c.urls", "._c.urls"):
        (tmp_path / name).write_bytes(RED if name == "a" else b"")
    assert [path.name for path in sources.find([tmp_path, tmp_path / "a"])] == ["a", "b.warc.gz", "c.urls"]


def test_a_watch_gives_each_file_once_when_it_is_complete(tmp_path, monkeypatch):
    now = 0
    monkeypatch.setattr(watching.time, "monotonic", lambda: now)
    watch = watching.Watch([tmp_path])

    def later():
        nonlocal now
        now += watching.SETTLE_SECONDS
        return [path.name for path in watch.look()]

    (tmp_path / "notes.txt").write_text(A)
    (tmp_path / "a.png").write_bytes(RED)
    (tmp_path / "b.png.part").write_bytes(RED)
    assert [later(), later(), later()] == [[], ["a.png"], []]

    (tmp_path / "new").mkdir()
    (tmp_path / "b.png.part").rename(tmp_path / "new/b.png")
    with (tmp_path / "a.png").open("ab", buffering=0) as slow:
        slow.write(b"more")
        assert [later(), later(), later()] == [[], ["b.png"], []]
    assert [later(), later()] == [["a.png"], []]
