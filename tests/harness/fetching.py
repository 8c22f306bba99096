"""A fetcher in a thread of the test, which may reach only 127.0.0.1 to 127.0.0.3."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from workers.fetch import fetcher
from workers.settings import Settings


@contextmanager
def fetching(pipeline, **changes):
    settings = Settings(**{"data_dir": pipeline.folder, "fetch_networks": "127.0.0.0/30", **changes})
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        served = thread.submit(fetcher.serve, settings, pipeline.engine, stop)
        try:
            yield
        finally:
            stop.set()
            served.result()
