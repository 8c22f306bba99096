"""A fetcher in a thread of the test, which may reach only 127.0.0.1 to 127.0.0.3."""

from functools import partial

from tests.harness.patience import in_thread
from workers.fetch import fetcher
from workers.settings import Settings


def fetching(pipeline, **changes):
    settings = Settings(**{"data_dir": pipeline.folder, "fetch_networks": "127.0.0.0/30", **changes})
    return in_thread(partial(fetcher.serve, settings, pipeline.engine))
