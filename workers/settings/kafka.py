"""Settings of Kafka: its address, its topics, TLS and SASL."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FilePath, SecretStr, model_validator


def _addresses(value: str) -> str:
    addresses = [address.strip() for address in value.split(",")]
    if not all(re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?", address) for address in addresses):
        raise ValueError("write HOST:PORT, or several with commas")
    return ",".join(addresses)


Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Protocol = Annotated[Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], BeforeValidator(str.upper)]
Mechanism = Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(str.upper)]


class KafkaSettings(BaseModel):
    kafka: Annotated[str, AfterValidator(_addresses)] | None = None
    kafka_api_version: Annotated[str, Field(pattern=r"^\d+(\.\d+)+$")] | None = None
    kafka_group: str = "ndr"
    crawl_topic: Topic = "ndr.crawl"
    alerts_topic: Topic = "ndr.alerts"
    dead_letter_topic: Topic = "ndr.dead-letters"

    kafka_security_protocol: Protocol | None = None
    kafka_sasl_mechanism: Mechanism = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_key_password: SecretStr | None = None

    @property
    def kafka_protocol(self) -> str:
        """Unless it is set, the one that the other settings call for. A password goes in the clear only by choice."""
        has_files = self.kafka_ca_file or self.kafka_cert_file
        return self.kafka_security_protocol or (
            "SASL_SSL" if self.kafka_username else "SSL" if has_files else "PLAINTEXT"
        )

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        protocol = self.kafka_protocol
        if (self.kafka_username or self.kafka_password) and not protocol.startswith("SASL"):
            raise ValueError("A login to Kafka needs NDR_KAFKA_USERNAME, and a security protocol with SASL")
        if protocol.startswith("SASL") and not (self.kafka_username and self.kafka_password):
            raise ValueError(f"{protocol} needs both NDR_KAFKA_USERNAME and NDR_KAFKA_PASSWORD")
        if (self.kafka_ca_file or self.kafka_cert_file) and not protocol.endswith("SSL"):
            raise ValueError("Certificates for Kafka need NDR_KAFKA_SECURITY_PROTOCOL to be SSL or SASL_SSL")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("NDR_KAFKA_KEY_FILE needs NDR_KAFKA_CERT_FILE")
        return self
