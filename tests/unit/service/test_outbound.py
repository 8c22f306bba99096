"""Every request here goes to a loopback server that the test has started. Other addresses are only classified."""

import asyncio
import gzip
import io
import ssl
from ipaddress import ip_address, ip_network

import pytest
import trustme

from tests.harness.site import answer, dripping, serve
from workers import outbound
from workers.outbound import Failure, PrivateAddress
from workers.outbound.client import open_client

FIRST_LOOPBACK = (ip_network("127.0.0.1/32"),)


def download(url, allowed=FIRST_LOOPBACK, seconds=60, max_bytes=100_000):
    async def get():
        async with open_client(allowed, seconds) as client:
            await client.download(url, {}, file, max_bytes)

    file = io.BytesIO()
    asyncio.run(get())
    return file.getvalue()


def failure(*arguments, **options):
    with pytest.raises(Failure) as raised:
        download(*arguments, **options)
    return raised.value


PRIVATE = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1
    255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::
"""


def test_which_addresses_are_public():
    assert [text for text in PRIVATE.split() if outbound.is_public(ip_address(text))] == []
    for text in ("93.184.216.34", "2606:2800:220::1", "::ffff:93.184.216.34", "64:ff9b::93.184.216.34"):
        assert outbound.is_public(ip_address(text))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "127.1", "2130706433"])
def test_a_private_address_is_refused_however_it_is_spelled(site, host):
    url = site.add("/a", answer(b"a")).replace("127.0.0.1", host)
    assert failure(url, allowed=()).lasting
    with pytest.raises(Failure):
        outbound.post(url, b"", {}, allowed=(), seconds=60)
    assert site.requests == []


def test_a_redirect_is_followed_but_not_to_a_private_address(site):
    assert download(site.add("/moved", answer(status=302, Location=site.add("/a", answer(b"a"))))) == b"a"
    with serve("127.0.0.2") as inner:
        error = failure(site.add("/in", answer(status=302, Location=inner.add("/a", answer(b"a")))))
        assert isinstance(error, PrivateAddress)
        assert inner.requests == []


def test_a_url_is_sent_as_written_but_for_what_cannot_be_sent(site):
    site.add("/a%2Fb%7E%20%C3%A9?sign=%2F%3a%3D+,%20", answer(b"a"))
    written = "/a%2Fb%7E é?sign=%2F%3a%3D+, "
    assert download(site.url(f"{written}#top").replace("//", "//me:p%40ss@")) == b"a"
    assert site.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert download(site.add("/moved", answer(status=302, Location=f"{written}#".encode().decode("latin1")))) == b"a"


def test_https_checks_the_certificate(monkeypatch):
    authority, serving, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    with serve(tls=serving) as secure:
        url = secure.add("/a", answer(b"a")).replace("http:", "https:")
        assert "is not trusted" in str(failure(url))
        authority.configure_trust(trusting)
        monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trusting)
        assert download(url) == b"a"


def test_no_url_or_redirect_reads_a_file(site, tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    url = (tmp_path / "a").as_uri()
    assert "http://" in str(failure(url))
    assert "redirects to something other" in str(failure(site.add("/a", answer(status=302, Location=url))))


def test_a_proxy_variable_does_not_lead_around_the_guard(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url(""))
    with serve("127.0.0.2") as inner:
        assert isinstance(failure(inner.url("/a")), PrivateAddress)
    assert site.requests == []


@pytest.mark.parametrize(
    "page",
    [
        answer(Content_Length=10**12),
        answer(bytes(100_001), Content_Length=None),
        answer(gzip.compress(bytes(10**7)), Content_Encoding="gzip"),
    ],
    ids=["announced", "unannounced", "compressed"],
)
def test_the_size_is_capped(site, page):
    assert "over the limit" in str(failure(site.add("/a", page)))


def test_the_deadline_covers_a_body_that_keeps_dripping(site):
    error = failure(site.add("/a", dripping), seconds=0.3)
    assert ("within 0.3 seconds" in str(error), error.lasting) == (True, False)


@pytest.mark.parametrize(
    ("page", "words", "lasting"),
    [
        (answer(status=404), "404 (Not Found)", True),
        (answer(status=429), "429", False),
        (answer(status=599), "599", False),
        (answer(status=302, Location="/a?token=hunter2"), "10 redirects", True),
        (answer(b"half", Content_Length=8), "cut short", False),
        (answer(b"not gzip", Content_Encoding="gzip"), "cut short", False),
        (lambda request: request.wfile.write(b"hello\r\n\r\n"), "not HTTP", False),
    ],
)
def test_a_failure_has_a_reason_without_the_url(site, page, words, lasting):
    error = failure(site.add("/a?token=hunter2", page))
    assert words in str(error)
    assert "hunter2" not in str(error)
    assert error.lasting == lasting


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("Tue, 05 Mar 2024 12:00:00 GMT", 0), ("soon", None)])
def test_retry_after(site, header, seconds):
    assert failure(site.add("/a", answer(status=503, Retry_After=header))).retry_after == seconds


def test_a_post_arrives_and_follows_no_redirect(site):
    outbound.post(site.add("/hook", answer(status=204)), b"{}", {"X-Id": "1"}, allowed=FIRST_LOOPBACK, seconds=60)
    with pytest.raises(Failure, match="307"):
        url = site.add("/moved", answer(status=307, Location="/hook"))
        outbound.post(url, b"{}", {"X-Id": "2"}, allowed=FIRST_LOOPBACK, seconds=60)
    seen = [(request.path, request.headers["X-Id"], request.body) for request in site.requests]
    assert seen == [("/hook", "1", b"{}"), ("/moved", "2", b"{}")]


def test_a_url_is_checked_without_a_connection():
    assert outbound.check_url("HTTPS://Bücher.example./a b.jpg", ()) == "xn--bcher-kva.example"
    for url in ("", "a.jpg", "//a.example/", "ftp://a.example/", "http://", "http://[", "http://a:b/", "http://[::1]/"):
        with pytest.raises(Failure):
            outbound.check_url(url, ())
