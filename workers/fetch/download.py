"""One attempt at one URL, and what its failure means."""

from contextlib import suppress
from datetime import timedelta
from typing import IO

from yarl import URL

from workers import metrics
from workers.metrics import Stage
from workers.outbound import Failure, check_url
from workers.outbound.client import Client
from workers.store.fetches import Fetch, Setback
from workers.text import first_line

# Before each further attempt: two soon, for a hiccup, and the others over a site's outage.
PAUSES = [timedelta(seconds=seconds) for seconds in (1, 4, 60, 600, 3600, 6 * 3600)]
# Some servers give a page in place of the picture unless they are asked for one.
ACCEPT = "image/*,*/*;q=0.5"


async def download(client: Client, fetch: Fetch, file: IO[bytes], max_bytes: int) -> Failure | None:
    try:
        with metrics.timed(Stage.FETCH):
            await client.download(fetch.url, {"Accept": ACCEPT, **_referer(fetch.page)}, file, max_bytes)
    except Failure as failure:
        return failure
    except Exception as error:  # A full disk, or an unforeseen answer, must not take the other downloads along.
        return Failure(f"{type(error).__name__}: {first_line(error)}")
    return None


def _referer(page: str | None) -> dict[str, str]:
    """Sites that guard against hotlinking ask for it. As from a browser, it gives away only the page's origin."""
    with suppress(Failure, ValueError):
        check_url(page or "")
        return {"Referer": f"{URL(page or '').origin()}/"}
    return {}


def setback(fetch: Fetch, failure: Failure) -> Setback:
    problem = failure.advising("NDR_FETCH_NETWORKS")
    if failure.lasting or fetch.attempts >= len(PAUSES):
        return Setback(problem=problem, pause=None)
    asked = timedelta(seconds=min(failure.retry_after or 0, PAUSES[-1].total_seconds()))
    return Setback(problem=problem, pause=max(PAUSES[fetch.attempts], asked))
