"""The `ndr` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

from ndr_core.errors import NdrError
from workers.cli import (
    access,
    alerts,
    compare,
    crawl,
    demo,
    evaluate,
    health,
    logins,
    scan,
    service,
    status,
    train,
    upkeep,
    works,
)
from workers.text import first_line, printable


def _explain(error: Exception) -> str | None:
    """One line for an error that the user can mend, or None for a bug."""
    if isinstance(error, NdrError):
        return printable(str(error))
    if isinstance(error, OSError):
        return printable(f"{error.filename}: {error.strerror}.") if error.filename else first_line(error)
    library = type(error).__module__.partition(".")[0]
    if library in ("sqlalchemy", "psycopg2"):
        return f"PostgreSQL failed; check that `ndr up` runs, or NDR_DATABASE_URL, and try again: {first_line(error)}"
    if library == "kafka":
        return f"Kafka failed; check the cluster and its topics, and try again: {first_line(error)}"
    return None


class _Misuse(click.ClickException):
    """A usage error, in one line."""

    exit_code = click.UsageError.exit_code


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on it, as `| head` expects.
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            message = printable(" ".join(error.format_message().split()))
            if message.startswith("Got unexpected extra"):
                message += ". Put quotes around a path with spaces."
            raise _Misuse(f"{message} See `{command} --help`.") from None
        except Exception as error:
            if (line := _explain(error)) is None:
                raise
            raise click.ClickException(line) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="ndr")
def main() -> None:
    """A streaming copyright monitor for images.

    \b
    Example, with no services:
      ndr scan my-photos/ downloads/
    Example, as a monitor:
      ndr up
      ndr register my-photos/ --owner studio --wait
      ndr ingest downloads/ --wait
      ndr alerts
      ndr link --owner studio
    """


for command in (
    scan.scan,
    compare.compare,
    evaluate.evaluate,
    service.up,
    access.link,
    works.register,
    works.import_works,
    crawl.ingest,
    crawl.publish,
    alerts.alerts,
    works.works,
    works.remove,
    access.owners,
    access.keys,
    logins.logins,
    status.status,
    status.failures,
    upkeep.prune,
    upkeep.backup,
    upkeep.restore,
    train.train,
    service.run,
    service.migrate,
    health.health,
    demo.demo,
):
    main.add_command(command)
