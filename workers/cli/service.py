"""`ndr up`, `ndr run` and `ndr migrate`: starting the service."""

import click

from workers.cli import options
from workers.cli.output import remark

ROLES = click.Choice(["worker", "dispatcher", "bridge", "fetcher", "relay", "notifier", "web"])

workers = click.option("--workers", type=int, metavar="N", help="Worker processes.  [default: one a core]")


@click.command()
@options.port
@options.kafka
@workers
def up(port: int | None, kafka: str | None, workers: int | None) -> None:
    """Run the whole monitor in the foreground.

    It starts its own PostgreSQL, and keeps its data under NDR_DATA_DIR. Kafka is optional. Stop it with Ctrl-C.

    \b
    Example:
      ndr up --kafka localhost:9092
    """
    from workers.system.processes import stop_on_signals

    stop = stop_on_signals()

    from workers import logs
    from workers.settings import load_settings
    from workers.system import up

    settings = load_settings(port=port, kafka=kafka, workers=workers)
    logs.configure("ndr", settings)
    up.up(settings, stop)


@click.command()
@click.argument("role", type=ROLES)
@options.port
@options.kafka
@workers
def run(role: str, port: int | None, kafka: str | None, workers: int | None) -> None:
    """Run one role of the monitor alone.

    \b
      worker      matches images, in one Celery worker process a core, and keeps their index
      dispatcher  turns pending jobs into Celery tasks
      bridge      reads the crawl topic
      fetcher     downloads the images of URL-only input
      relay       writes the alerts topic
      notifier    sends webhooks and email digests
      web         serves the dashboard, the API and the metrics

    \b
    Example:
      NDR_DATABASE_URL=postgresql://ndr@db.example/ndr ndr run worker
    """
    from workers import logs
    from workers.settings import load_settings
    from workers.system import processes, roles

    settings = load_settings(port=port, kafka=kafka, workers=workers)
    if role == "worker":
        logs.configure("ndr", settings)
        processes.run_workers(settings.workers, processes.stop_on_signals())
    else:
        roles.play(role, settings)


@click.command()
@options.kafka
def migrate(kafka: str | None) -> None:
    """Set up or upgrade the schema, blob store and topics.

    `ndr up` does this by itself. Run it before roles that you start alone.

    \b
    Example:
      NDR_DATABASE_URL=postgresql://ndr@db.example/ndr ndr migrate
    """
    from workers.settings import load_settings
    from workers.store.database import database_url, open_engine
    from workers.system.up import prepare

    settings = load_settings(kafka=kafka)
    with open_engine(database_url(settings)) as engine:
        prepare(settings, engine)
    remark("The database is up to date.")
