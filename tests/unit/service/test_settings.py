import pytest

from ndr_core.errors import NdrError
from workers.settings import load_settings


@pytest.fixture
def load(monkeypatch):
    def load(line):
        for name, _, value in (pair.partition("=") for pair in line.replace("FILE", __file__).split()):
            monkeypatch.setenv(f"NDR_{name.replace(__file__, 'FILE')}", value)
        return load_settings()

    return load


@pytest.mark.parametrize(
    ("line", "protocol"),
    [
        ("", "PLAINTEXT"),
        ("KAFKA_CA_FILE=FILE", "SSL"),
        ("KAFKA_USERNAME=me KAFKA_PASSWORD=hunter2", "SASL_SSL"),
        ("KAFKA_USERNAME=me KAFKA_PASSWORD=hunter2 KAFKA_SECURITY_PROTOCOL=sasl_plaintext", "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_in_the_clear_only_by_choice(load, line, protocol):
    assert load(line).kafka_protocol == protocol


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("KAFKA_PASSWORD=hunter2", "NDR_KAFKA_USERNAME"),
        ("KAFKA_USERNAME=me", "NDR_KAFKA_PASSWORD"),
        ("KAFKA_CA_FILE=FILE KAFKA_SECURITY_PROTOCOL=PLAINTEXT", "SSL"),
        ("KAFKA_CA_FILE=nowhere", "NDR_KAFKA_CA_FILE is not valid"),
        ("BLOB_DIR=s3://bucket", "NDR_BLOB_URL"),
        ("BLOB_URL=s3://me:hunter2@bucket", "s3://BUCKET"),
        ("BLOB_URL=s3://bucket BLOB_DIR=blobs", "only one"),
        ("FETCH_NETWORKS=localhost", "not names"),
        ("FETCH_MAX_BYTES=1TB", "NDR_FETCH_MAX_BYTES is not valid"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(load, line, advice):
    with pytest.raises(NdrError, match=advice) as raised:
        load(line)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "reached_at"), [("0.0.0.0", "127.0.0.1"), ("::", "[::1]"), ("a.example", "a.example")]
)
def test_the_link_leads_to_an_address_that_the_server_listens_on(load, host, reached_at):
    assert load(f"HOST={host}").dashboard_url == f"http://{reached_at}:8470"
