import json
from contextlib import ExitStack

import pytest

from tests.harness.containers import container
from tests.harness.patience import eventually
from tests.harness.servers import Server
from tests.harness.tools import CHECKOUT, tool
from workers.cli import main
from workers.store.database import open_engine, run
from workers.web.probe import await_ready, free_port


def test_no_password_has_a_default(compose, passwords):
    assert len(passwords) == 4
    for name in passwords:
        with pytest.raises(ValueError, match=name):
            compose(**passwords | {name: ""})


def test_it_has_every_role_publishes_only_on_loopback_and_mounts_what_exists(compose, passwords):
    services = compose(**passwords).values()
    roles = {service["command"][1] for service in services if (service.get("command") or [""])[0] == "run"}
    assert roles == set(main.commands["run"].params[0].type.choices)
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    for mount in (mount for service in services for mount in service.get("volumes", ()) if mount["type"] == "bind"):
        assert any((CHECKOUT / mount["source"]).iterdir())


def test_its_commands_make_a_monitor(compose, passwords, secure_kafka, new_database, samples, tmp_path):
    with ExitStack() as stack:
        url, port = stack.enter_context(new_database()).url, free_port()
        services = compose(**passwords | {"POSTGRES_PASSWORD": url.password})
        redis = [tool("redis-server"), *services["redis"]["command"][1:], "--bind", "127.0.0.1", "--port", str(port)]
        stack.enter_context(Server(redis, f"127.0.0.1:{port}", tmp_path / "redis"))
        addresses = {
            "postgresql://ndr@postgres:5432/ndr": url._replace(
                drivername="postgresql", password=None
            ).render_as_string(),
            "redis:6379": f"127.0.0.1:{port}",
            "kafka:19092": secure_kafka.inside,
        }

        def start(name):
            variables = services[name]["environment"]
            for written, actual in addresses.items():
                variables = {key: value.replace(written, actual) for key, value in variables.items()}
            assert ("blobs", "/var/lib/ndr/blobs") in [
                (each["source"], each["target"]) for each in services[name]["volumes"]
            ]
            return container(tmp_path / name, variables | {"NDR_BLOB_DIR": tmp_path / "blobs"})

        ours = {name: start(name) for name, service in services.items() if service["image"].startswith("ndr:")}
        for name in ("migrate", "grafana-login"):
            ours.pop(name)(*services[name]["command"])
        checks = {name: services[name]["healthcheck"]["test"][2:] for name in ours}
        assert "No bridge is at work" in ours["bridge"].error(*checks["bridge"])
        processes = [stack.enter_context(ndr.started(*services[name]["command"])) for name, ndr in ours.items()]
        web = ours["web"]
        await_ready(web.port, processes[-1])
        for name, ndr in ours.items():
            eventually(lambda name=name, ndr=ndr: ndr.attempt(*checks[name]).returncode == 0)

        web("register", samples.works, "--owner", "studio")
        web("publish", samples.crawl, "--wait")
        assert web.alerts() == sorted(samples.copies.items())
        password = services["grafana"]["environment"]["NDR_LOGIN_PASSWORD"]
        with open_engine(url.set(username="grafana", password=password)) as grafana, grafana.connect() as connection:
            assert run(connection, "SELECT current_user").scalar() == "grafana"

    assert {process.returncode for process in processes} == {0}
    log = "".join(ndr.log() for ndr in ours.values())
    assert "hunter2" not in log
    assert url.password not in log
    assert {json.loads(line)["level"] for line in log.splitlines()} <= {"info", "warning"}
