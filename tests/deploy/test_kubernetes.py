import shutil
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import kubernetes_validate
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.containers import container
from tests.harness.patience import eventually
from tests.harness.tools import CHECKOUT, start_s3, tool
from workers.cli import main
from workers.web.probe import answers

KUBERNETES = "1.35"


@pytest.fixture(scope="module")
def objects():
    built = subprocess.run(
        [tool("kustomize"), "build", CHECKOUT / "deploy/kubernetes"], capture_output=True, check=True
    )
    assert built.stderr == b""
    return list(yaml.safe_load_all(built.stdout))


@pytest.fixture(scope="module")
def pods(objects):
    return {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in objects
        if "template" in each.get("spec", ())
    }


def only(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def test_the_manifests_are_valid_and_play_every_role_without_root(objects, pods):
    for each in objects:
        if each["kind"] != "ScaledObject":  # KEDA's schema is not among those that the validator has.
            kubernetes_validate.validate(each, KUBERNETES, strict=True)
    assert {pod["containers"][0]["args"][1] for pod in pods.values()} == set(
        main.commands["run"].params[0].type.choices
    )
    assert all(pod["securityContext"]["runAsNonRoot"] and not pod["enableServiceLinks"] for pod in pods.values())


def backlog(objects, port):
    """What KEDA would read."""
    (trigger,) = only(objects, "ScaledObject")["spec"]["triggers"]
    url, service = urlsplit(trigger["metadata"]["url"]), only(objects, "Service")
    assert url.netloc == "{name}.{namespace}.svc:{port}".format(**service["spec"]["ports"][0] | service["metadata"])
    return scrape(port, url.path, Host=url.netloc)[trigger["metadata"]["valueLocation"]]


def scrape(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port, 60)) as connection:
        connection.request("GET", path, headers=headers)
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        return {each.name: each.samples[0].value for each in families if each.samples}


def test_its_commands_make_a_monitor_with_s3_and_a_secured_kafka(
    objects, pods, secure_kafka, new_database, samples, tmp_path
):
    crawl = shutil.copytree(samples.crawl, tmp_path / "crawl")
    with (crawl / "cat-grey.jpg").open("ab") as large:
        large.write(bytes(2_000_000))
    with ExitStack() as stack:
        s3, _ = stack.enter_context(start_s3(tmp_path / "s3"))
        kafka = secure_kafka.with_login | {"crawl_topic": "kubernetes", "kafka_group": "kubernetes"}
        secret = s3 | {f"NDR_{name.upper()}": value for name, value in kafka.items()}
        secret["NDR_DATABASE_URL"] = stack.enter_context(new_database()).url.render_as_string(hide_password=False)
        specs, ours = {name: pod["containers"][0] for name, pod in pods.items()}, {}
        for name, spec in specs.items():
            own = {each["name"]: each["value"] for each in spec.get("env", ())}
            ours[name] = container(tmp_path / name, only(objects, "ConfigMap")["data"] | secret | own)

        def start(name):
            stack.enter_context(ours[name].started(*specs[name]["args"]))

        web = ours["ndr-web"]
        (preparation,) = {tuple(each["args"]) for pod in pods.values() for each in pod["initContainers"]}
        web(*preparation)
        start("ndr-web")
        assert "1 large image went by reference" in web("publish", crawl).stderr
        eventually(lambda: answers("127.0.0.1", web.port, specs["ndr-web"]["livenessProbe"]["httpGet"]["path"]))
        eventually(lambda: backlog(objects, web.port) == len(list(crawl.iterdir())))

        assert only(objects, "ScaledObject")["spec"]["scaleTargetRef"]["name"] == "ndr-worker"
        for name in specs.keys() - {"ndr-web"}:
            start(name)
        for name in specs.keys() - {"ndr-web"}:
            probe = specs[name]["readinessProbe"]["exec"]["command"][1:]
            eventually(lambda name=name, probe=probe: ours[name].attempt(*probe).returncode == 0)
        web("status", "--wait")
        web("register", samples.works, "--owner", "studio", "--wait")
        assert web.alerts() == sorted(samples.copies.items())
        eventually(lambda: backlog(objects, web.port) == 0)
        key = web("keys", "create", "--role", "operator").stdout.strip()
        assert scrape(web.port, "/metrics", Authorization=f"Bearer {key}")["ndr_alerts"] == len(samples.copies)
        assert "ndr_alerts" not in scrape(web.port, "/metrics")
    assert list(tmp_path.glob("*/*/blobs")) == []
    assert "hunter2" not in "".join(ndr.log() for ndr in ours.values())
