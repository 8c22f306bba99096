"""Servers on loopback that a test starts, and may kill and start again: the Celery brokers among them."""

import os
import shutil
import signal
import socket
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.harness.patience import eventually
from workers.system.processes import spawn
from workers.web.probe import free_port

# Debian's /usr/sbin/rabbitmq-server is a wrapper that changes user, and uses the system's folders.
RABBITMQ = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin{os.pathsep}{os.environ.get('PATH', '')}")
BROKERS = {"pgmq": True, "redis": bool(shutil.which("redis-server")), "rabbitmq": bool(RABBITMQ)}


def is_listening(address):
    host, _, port = address.rpartition(":")
    with suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
        return True
    return False


class Server:
    """A context manager. Start it from the main thread: it dies with the thread that started it."""

    def __init__(self, command, address, folder, **variables):
        self.command, self.address, self.folder = command, address, folder
        self.environment = os.environ | {name: str(value) for name, value in variables.items()}
        folder.mkdir(exist_ok=True)

    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            options = {"cwd": self.folder, "env": self.environment, "stdout": log, "stderr": log}
            self.process = spawn(self.command, signal.SIGKILL, **options)

    def await_listening(self):
        eventually(lambda: self.process.poll() is not None or is_listening(self.address))
        assert self.process.poll() is None, (self.folder / "server.log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        try:
            self.await_listening()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


@dataclass(frozen=True)
class Broker:
    url: str | None  # None for PGMQ, which lives in the database
    server: Server | None = None
    data: Path | None = None

    def replace(self):
        """Kill it, and start one that has lost everything, its queues included."""
        self.server.kill()
        if self.data:
            shutil.rmtree(self.data)
        self.server.start()


@contextmanager
def start_broker(kind, folder):
    port = free_port()
    address, folder = f"127.0.0.1:{port}", folder / kind
    with ExitStack() as stack:
        if kind == "pgmq":
            yield Broker(None)
        elif kind == "redis":
            command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
            yield Broker(f"redis://{address}/0", stack.enter_context(Server(command, address, folder)))
        else:
            mapper = free_port()  # Erlang would otherwise leave a port mapper running, on every interface.
            command = ["epmd", "-address", "127.0.0.1", "-port", str(mapper)]
            stack.enter_context(Server(command, f"127.0.0.1:{mapper}", folder))
            server = stack.enter_context(Server([RABBITMQ], address, folder, **_rabbitmq(folder, port, mapper)))
            yield Broker(f"amqp://guest:guest@{address}//", server, folder / "data")


def _rabbitmq(folder, port, mapper):
    erlang = (
        "-noinput -start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"
    )
    files = {"CONF_ENV_FILE": "env.conf", "CONFIG_FILE": "rabbitmq", "ENABLED_PLUGINS_FILE": "plugins"}
    options = {name: folder / file for name, file in (files | {"MNESIA_BASE": "data", "LOG_BASE": "log"}).items()}
    options |= {
        "NODENAME": "ndr@localhost",
        "NODE_IP_ADDRESS": "127.0.0.1",
        "NODE_PORT": port,
        "DIST_PORT": free_port(),
        "ALLOW_INPUT": "true",  # So that the script becomes the server, and not its parent.
        "SERVER_ADDITIONAL_ERL_ARGS": erlang,
    }
    return {"HOME": folder, "ERL_EPMD_PORT": mapper} | {f"RABBITMQ_{name}": value for name, value in options.items()}
