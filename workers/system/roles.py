"""Runs one role in this process, until a signal stops it."""

import sys
from importlib import import_module

from ndr_core.errors import NdrError
from workers import logs
from workers.settings import Settings, load_settings
from workers.system.processes import GIVE_UP, stop_on_signals
from workers.text import printable

# Each has `run(settings, stop)`. Only the one needed is imported.
MODULES = {
    "bridge": "workers.stream.bridge",
    "dispatcher": "workers.matching.dispatcher",
    "fetcher": "workers.fetch.fetcher",
    "indexer": "workers.matching.indexer",
    "notifier": "workers.notify.notifier",
    "relay": "workers.stream.relay",
    "web": "workers.web.server",
    "worker": "workers.matching.worker",
}


def play(role: str, settings: Settings) -> None:
    logs.configure(role, settings)
    import_module(MODULES[role]).run(settings, stop_on_signals())


if __name__ == "__main__":
    try:
        play(sys.argv[1], load_settings())
    except NdrError as fault:
        print(f"Error: {printable(str(fault))}", file=sys.stderr)
        sys.exit(GIVE_UP)
