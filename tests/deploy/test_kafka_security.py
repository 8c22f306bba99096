import uuid

import pytest

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.stream import clients
from workers.stream.clients import KafkaUnreachable, Lag, confirm, create_topics, open_consumer, open_producer


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512", None])
def test_every_client_gets_through(secure_kafka, mechanism):
    chosen = (
        secure_kafka.with_login | {"kafka_sasl_mechanism": mechanism} if mechanism else secure_kafka.with_certificate
    )
    settings = Settings(crawl_topic=uuid.uuid4().hex, **chosen)
    create_topics(settings)
    with open_producer(settings) as producer:
        confirm([producer.send(settings.crawl_topic, b"{}")])
    with open_consumer(settings) as consumer:
        assert Lag(consumer, settings.crawl_topic)() == 1


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"kafka_password": "hunter3"}, "NDR_KAFKA_PASSWORD"),
        ({"kafka_ca_file": None}, "certificate is not trusted"),
    ],
)
def test_a_refusal_is_explained(secure_kafka, change, advice, monkeypatch):
    create_topics(Settings(**secure_kafka.with_login))  # The broker is up.

    def said(patience):
        monkeypatch.setattr(clients, "CONNECT_MS", patience)
        with pytest.raises(KafkaUnreachable) as raised:
            create_topics(Settings(**secure_kafka.with_login | change))
        return str(raised.value)

    assert advice in said(1000) or advice in said(20_000)  # A busy machine may not get to the refusal in a second.


def test_a_key_without_its_password_is_an_error_and_no_prompt(secure_kafka):
    with pytest.raises(NdrError, match="NDR_KAFKA_KEY_PASSWORD"):
        create_topics(Settings(**secure_kafka.with_certificate | {"kafka_key_password": None}))
