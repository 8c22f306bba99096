"""Asks a web role how it is: for `ndr health`, and for programs that start an `ndr up` of their own."""

import socket
import subprocess
import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from ndr_core.errors import NdrError

# Time to create the database and compile the matcher, on a slow and busy machine.
READY_SECONDS = 300
POLL_SECONDS = 0.1
REQUEST_SECONDS = 2


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_ready(port: int) -> bool:
    return answers("127.0.0.1", port, "/readyz")


def answers(host: str, port: int, path: str) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(host, port, REQUEST_SECONDS)) as connection:
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status == HTTPStatus.OK
    return False


def await_ready(port: int, system: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + READY_SECONDS
    while not is_ready(port):
        if system.poll() is not None or time.monotonic() > deadline:
            raise NdrError("`ndr up` did not become ready: its output says why.")
        time.sleep(POLL_SECONDS)
