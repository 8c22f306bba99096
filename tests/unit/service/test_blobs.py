import hashlib

import pytest

from workers.blobs import BadBlob, BlobStore


@pytest.fixture
def store(tmp_path):
    store = BlobStore(tmp_path / "blobs")
    store.create()
    return store


def test_blobs_are_named_by_content_and_private(store, tmp_path):
    contents = [b"one", b"", b"one"]
    digests = store.put(contents)
    assert digests == [hashlib.sha256(data).hexdigest() for data in contents]
    assert [store.get(digest) for digest in digests] == contents
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_damage_is_noticed_and_mended_by_storing_again(store, tmp_path):
    (digest,) = store.put([b"one"])
    next(tmp_path.rglob(digest)).write_bytes(b"two")
    with pytest.raises(BadBlob, match="damaged"):
        store.get(digest)
    store.put([b"one"])
    assert store.get(digest) == b"one"


def test_an_unmounted_store_is_not_silently_started_afresh(tmp_path):
    with pytest.raises(OSError, match="No blob store"):
        BlobStore(tmp_path).put([b"one"])
