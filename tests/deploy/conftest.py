"""The files in deploy/ are read by their own tools, and their commands run as processes, with no container engine."""

import json
import os
import re
import subprocess
import uuid
from dataclasses import dataclass

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.harness.kafka import fetch_jars, format_storage, java
from tests.harness.servers import Server
from tests.harness.tools import CHECKOUT, tool
from workers.web.probe import free_port

PASSWORD = "hunter2-kafka"
SECURITY = """
ssl.keystore.type=PEM
ssl.keystore.location=broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
listener.name.mutual.ssl.client.auth=required
listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.login.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_ndr="{password}";
listener.name.login.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
"""


@pytest.fixture(scope="package")
def compose(tmp_path_factory):
    """A function from the variables of .env to the services, as Compose resolves them."""
    home = tmp_path_factory.mktemp("compose")

    def resolve(**variables):
        command = [tool("docker-compose"), "--file", CHECKOUT / "deploy/compose.yaml", "--env-file", os.devnull]
        environment = {"HOME": home, "DOCKER_HOST": f"unix://{home}/no-engine", **variables}
        result = subprocess.run(
            [*command, "config", "--format", "json"], env=environment, capture_output=True, text=True
        )
        if result.returncode or result.stderr:
            raise ValueError(result.stderr)
        return json.loads(result.stdout)["services"]

    return resolve


@pytest.fixture(scope="package")
def passwords():
    """One for each name that the docs tell users to put in .env."""
    (names,) = re.findall(r"for name in ([A-Z_ ]+);", (CHECKOUT / "docs/deployment.md").read_text())
    return {f"{name}_PASSWORD": f"hunter2{uuid.uuid4().hex}" for name in names.split()}


@dataclass(frozen=True)
class SecureKafka:
    inside: str  # the listener that Compose's roles use
    with_login: dict  # the settings that lead to each of the two secured listeners
    with_certificate: dict


@pytest.fixture(scope="package")
def secure_kafka(tmp_path_factory, compose, passwords):
    """Apache Kafka as the Compose file configures it, on loopback, and with two more listeners."""
    if obstacle := fetch_jars():
        (pytest.fail if os.environ.get("TEST_KAFKA") == "real" else pytest.skip)(obstacle)
    folder = tmp_path_factory.mktemp("secure-kafka")
    _write_certificates(folder)
    ports = {port: free_port() for port in ("19092", "9092", "19093")}
    options = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"(?:0\.0\.0\.0|127\.0\.0\.1|kafka):(\d+)", lambda found: f"127.0.0.1:{ports[found[1]]}", value
        )
        for name, value in compose(**passwords)["kafka"]["environment"].items()
    }
    login, mutual = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    for name in ("listeners", "advertised.listeners"):
        options[name] += f",LOGIN://{login},MUTUAL://{mutual}"
    options["listener.security.protocol.map"] += ",LOGIN:SASL_SSL,MUTUAL:SSL"
    options["log.dirs"] = "log"
    security = SECURITY.format(module="org.apache.kafka.common.security", password=PASSWORD)
    (folder / "server.properties").write_text("\n".join(map("=".join, options.items())) + security)

    format_storage(folder, "--add-scram", f"SCRAM-SHA-512=[name=ndr,password={PASSWORD}]").check_returncode()
    with Server(java("kafka.Kafka", "server.properties"), login, folder):
        trusting = {"kafka_ca_file": folder / "ca.pem"}
        client = {"kafka_cert_file": folder / "client.pem", "kafka_key_file": folder / "client.key"}
        yield SecureKafka(
            inside=f"127.0.0.1:{ports['19092']}",
            with_login={"kafka": login, "kafka_username": "ndr", "kafka_password": PASSWORD, **trusting},
            with_certificate={"kafka": mutual, "kafka_key_password": PASSWORD, **client, **trusting},
        )


def _write_certificates(folder):
    authority = trustme.CA()
    broker, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.example")

    def key(certificate, encryption):
        loaded = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        return loaded.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    authority.cert_pem.write_to_path(folder / "ca.pem")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(key(client, serialization.BestAvailableEncryption(PASSWORD.encode())))
    (folder / "broker.pem").write_bytes(key(broker, serialization.NoEncryption()) + broker.cert_chain_pems[0].bytes())
