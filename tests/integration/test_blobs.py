"""One suite for both kinds of blob store. The bucket is on a real S3 server."""

import errno
import hashlib
import os
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from obstore.store import LocalStore, S3Store

from ndr_core.errors import NdrError
from tests.harness.tools import BUCKET, start_s3
from workers.blobs import BadBlob, BlobStore

NOTHING = "0" * 64


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with start_s3(tmp_path_factory.mktemp("s3")) as (variables, _):
        yield variables


@pytest.fixture
def bucket(s3, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/some/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return tmp_path / "blobs" if request.param == "folder" else request.getfixturevalue("bucket")


@pytest.fixture
def store(place):
    store = BlobStore(place)
    store.create()
    return store


def plant(place, digest, data):
    """Write a blob as docs/messages.md tells producers to."""
    outside = (
        S3Store.from_url(place, client_options={"allow_http": True}) if isinstance(place, str) else LocalStore(place)
    )
    outside.put(f"sha256/{digest[:2]}/{digest}", data)


def test_blobs_are_named_by_content(store):
    contents = [b"one", b"", b"one", *(b"%d" % number for number in range(50))]
    digests = store.put(contents)
    assert digests == [hashlib.sha256(data).hexdigest() for data in contents]
    assert [store.get(digest) for digest in digests] == contents == list(store.get_many(digests))
    assert store.size(digests[0]) == 3


def test_a_missing_blob_sets_back_only_itself(store):
    (digest,) = store.put([b"one"])
    missing, found = store.get_many([NOTHING, digest])
    assert (type(missing), found) == (BadBlob, b"one")
    assert store.lacking([NOTHING, digest]) == [NOTHING]


def test_damage_is_noticed_and_mended_by_storing_again(store, place):
    (digest,) = store.put([b"one"])
    plant(place, digest, b"two")
    with pytest.raises(BadBlob, match="damaged"):
        store.get(digest)
    store.put([b"one"])
    assert store.get(digest) == b"one"


def test_a_blob_over_the_limit_is_refused(store, monkeypatch):
    (digest,) = store.put([b"12345"])
    monkeypatch.setattr("workers.blobs.MAX_BYTES", 4)
    with pytest.raises(BadBlob, match="over the limit"):
        store.get(digest)


def test_erasing(store):
    one, two = store.put([b"one", b"two"])
    now, hour = datetime.now(UTC), timedelta(hours=1)
    assert (store.written_since([one, NOTHING], now - hour), store.written_since([one], now + hour)) == ({one}, set())
    store.erase([one, NOTHING])
    store.erase([])
    assert store.lacking([one, two]) == [one]


def test_a_store_that_is_not_there_is_an_outage_and_is_not_started_afresh(place):
    for use in (
        lambda store: store.put([b"one"]),
        lambda store: store.get(NOTHING),
        lambda store: store.erase([NOTHING]),
    ):
        with pytest.raises(OSError, match="No blob store"):
            use(BlobStore(place))


def test_a_bucket_that_refuses_is_an_outage_whose_text_holds_no_key(bucket, monkeypatch):
    with pytest.raises(OSError, match="404"):
        BlobStore("s3://no-such-bucket").create()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(OSError, match="403") as raised:
        BlobStore(bucket).get(NOTHING)
    assert "hunter2" not in str(raised.value)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(NdrError, match="without keys"):
        BlobStore(bucket)


def test_a_folder_is_private_keeps_room_on_its_disk_and_drops_old_drafts(tmp_path, monkeypatch):
    store = BlobStore(tmp_path / "blobs")
    store.create()
    (digest,) = store.put([b"one"])
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}

    old, new = (next(tmp_path.rglob(digest)).with_name(f".draft-{name}") for name in ("old", "new"))
    old.touch(), new.touch(), os.utime(old, (0, 0))
    store.tidy()
    assert (old.exists(), new.exists()) == (False, True)

    monkeypatch.setattr("workers.blobs.folder.RESERVE_BYTES", 1 << 60)
    with pytest.raises(OSError, match="nearly full") as raised:
        store.put([b"two"])
    assert raised.value.errno == errno.ENOSPC


def test_only_a_blob_that_is_recorded_and_sound_needs_no_wait_for_the_disk(tmp_path, monkeypatch):
    store, synced = BlobStore(tmp_path), []
    store.create()
    (digest,) = store.put([b"one"])
    monkeypatch.setattr("workers.blobs.folder.sync", synced.append)
    store.put([b"one"], recorded=list)
    assert synced == []
    store.put([b"one"])
    plant(tmp_path, digest, b"two")
    store.put([b"one"], recorded=list)
    assert synced.count(str(tmp_path / "sha256" / digest[:2])) == 2
