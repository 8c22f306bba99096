"""Programs that only some tests need. `.ci/run` puts those that Debian lacks in .cache/tools."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.patience import eventually
from tests.harness.servers import Server
from workers.web.probe import answers, free_port

CHECKOUT = Path(__file__).parents[2]
BUCKET = "ndr-blobs"


def tool(name):
    """Its path. Without it the test is skipped, except in CI."""
    found = shutil.which(name, path=f"{CHECKOUT / '.cache/tools/bin'}{os.pathsep}{os.environ['PATH']}")
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


@contextmanager
def start_s3(folder):
    """A MinIO server with an empty bucket. Gives the variables that lead to it, and the server."""
    port, key, secret = free_port(), "test-key", "test-secret-key"
    (folder / "data" / BUCKET).mkdir(parents=True)
    command = [tool("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", "data"]
    options = {"ROOT_USER": key, "ROOT_PASSWORD": secret, "UPDATE": "off", "BROWSER": "off", "CI_CD": "on"}
    variables = {f"MINIO_{name}": value for name, value in options.items()}
    with Server(command, f"127.0.0.1:{port}", folder, HOME=folder, **variables) as server:
        eventually(lambda: answers("127.0.0.1", port, "/minio/health/cluster"))
        endpoint = f"http://127.0.0.1:{port}"
        yield {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}, server
