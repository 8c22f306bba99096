"""`ndr status` and `ndr failures`: how the monitor is doing."""

import json
from typing import Any

import click

from workers.cli import options
from workers.cli.database import transaction
from workers.cli.output import remark, write
from workers.text import counted, location, printable

FAILURE_COLUMNS = ("kind", "source", "state", "problem")


def _and(number: int, noun: str) -> str:
    return f" and {counted(number, noun)}" if number else ""


def _lines(state: dict[str, Any], launched: bool) -> dict[str, str]:
    roles = ", ".join(counted(count, role) for role, count in state["running"].items() if count)
    pending = counted(state["pending"], "job") + _and(state["pending_fetches"], "URL")
    pending += f", held up by: {state['problem']}" if state["problem"] else ""
    kafka = "not in use"
    if state["kafka"]:
        lag = "not answering" if state["kafka_lag"] is None else f"{counted(state['kafka_lag'], 'message')} to read"
        kafka = f"{state['kafka']}, {lag}, {counted(state['unsent_alerts'], 'alert')} to send"
    kinds = {"failed": "failed job", "failed_fetches": "failed URL", "dead_letters": "dead letter"}
    failures = ", ".join(counted(state[key], noun) for key, noun in kinds.items())
    images = f"{state['images']:,} distinct, {counted(state['sightings'], 'sighting')}"
    reindexing = f", re-indexing: up to {counted(state['reindexing'], 'picture')} to go" if state["reindexing"] else ""
    return {
        "Running": roles or ("nothing yet: `ndr up` is starting" if launched else "nothing: start `ndr up`"),
        "Works": f"{state['works']:,} watched, {state['unprotected_works']:,} that cannot be protected",
        "Images": f"{images}, {state['unreadable_images']:,} unreadable",
        "Alerts": f"{state['alerts']:,}",
        "Pending": pending,
        "Failures": failures + (": see `ndr failures`" if any(state[key] for key in kinds) else ""),
        "Kafka": kafka,
        "Model": (state["model"] or "none yet") + reindexing,
    }


@click.command()
@options.wait
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table", show_default=True)
def status(wait: bool, output_format: str) -> None:
    """Show what is running, stored and pending.

    \b
    Example:
      ndr status --wait
    """
    from workers.cli.waiting import wait_until_done
    from workers.settings import load_settings
    from workers.store import fetches, ledger, presence, reindexing, reports
    from workers.store.database import open_database
    from workers.stream.clients import unread
    from workers.system.instance import find, with_kafka

    settings = load_settings()
    with open_database(settings) as engine:
        settings = with_kafka(settings)
        if wait:
            wait_until_done(settings, engine, for_kafka=True)
        lag = unread(settings) if settings.kafka else None
        with engine.connect() as connection:
            present = presence.running(connection)
            state = {
                "running": {role: present[role] for role in presence.Role},
                **reports.totals(connection),
                **fetches.totals(connection),
                "problem": reports.holdup(connection),
                "kafka": settings.kafka,
                "kafka_lag": lag,
                "model": ledger.read(connection).model,
                "reindexing": reindexing.remaining(connection),
            }
    if output_format == "json":
        click.echo(json.dumps(state, indent=2))
    else:
        for label, line in _lines(state, launched=find(settings) is not None).items():
            click.echo(f"{label:<10}{printable(line)}")


@click.command()
@click.option("--retry", is_flag=True, help="Try the failed works, images and URLs again.")
@options.output_format
def failures(retry: bool, output_format: str) -> None:
    """List what was set aside, and why.

    That is pictures that are unreadable, pictures that failed every attempt, URLs that could not be fetched, and
    dead letters.

    \b
    Example:
      ndr failures --retry
    """
    from workers.store import fetches, jobs, reports

    with transaction() as connection:
        if retry:
            retried, urls = counted(jobs.retry_failed(connection), "job"), fetches.retry_failed(connection)
            remark(f"Trying {retried}{_and(urls, 'URL')} again.")
            return
        found = reports.image_failures(connection) + reports.other_failures(connection) + fetches.failures(connection)
    write(output_format, FAILURE_COLUMNS, [vars(each) | {"source": location(each.source)} for each in found])
    if not found:
        remark("Nothing was set aside.")
