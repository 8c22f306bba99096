"""Logs on standard error, as text or as one JSON object a line.

Every record passes one formatter, which takes out secrets whoever wrote it: libraries and tracebacks included.
"""

import json
import logging
import os
import re
import sys
import threading
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from urllib.parse import unquote

from pydantic import SecretStr

from workers.settings import Settings
from workers.text import printable

HIDDEN = "***"
# Striking out a shorter secret would garble ordinary words, and so give it away. In a URL it is hidden by its place.
MIN_SECRET = 6

_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD")
_LOGIN = re.compile(r"(?<=://)[^\s/]*@")
_PASSWORD = re.compile(r"://[^:/]*:(.*)@|password=([^\s&]+)")
# A signed URL has its secret in the query.
_QUERY = re.compile(r"(?<=[^\s?])\?[^\s\"'?=]*=[^\s\"']*")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def _secrets(settings: Settings) -> Iterator[str]:
    yield from (os.environ.get(name, "") for name in _SECRET_VARIABLES)
    for _, value in settings:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
            for found in _PASSWORD.finditer(value.get_secret_value()):
                password = found[1] or found[2] or ""
                yield from (password, unquote(password))


class _Formatter(logging.Formatter):
    def __init__(self, role: str, secrets: Collection[str], *, as_json: bool) -> None:
        super().__init__()
        self._role, self._as_json = role, as_json
        self._secrets = sorted((secret for secret in secrets if len(secret) >= MIN_SECRET), key=len, reverse=True)

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _QUERY.sub(f"?{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", text))

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        message = self._scrubbed(record.getMessage().rstrip())
        trace = self._scrubbed(self.formatException(record.exc_info)) if record.exc_info else None
        if not self._as_json:
            line = f"{time.astimezone():%Y-%m-%d %H:%M:%S} {self._role}: {printable(message)}"
            return "\n".join([line, *map(printable, (trace or "").splitlines())])
        extras = {
            name: value if isinstance(value, int | float | None) else self._scrubbed(str(value))
            for name, value in vars(record).items()
            if name not in _STANDARD_FIELDS
        }
        fields = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
            "message": message,
        }
        return json.dumps(fields | extras | fields | ({"traceback": trace} if trace else {}))


def configure(role: str, settings: Settings) -> None:
    """Send this process's logs, warnings and uncaught errors through the formatter. `extra=` adds fields to JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(role, set(_secrets(settings)), as_json=settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    log = logging.getLogger("workers")
    log.setLevel(logging.INFO)
    sys.excepthook = lambda _, error, __: log.critical("The process has crashed.", exc_info=error)
    threading.excepthook = lambda crash: log.critical("A thread has crashed.", exc_info=crash.exc_value)
    # These log every failed reconnection. What the operator needs to know reaches `persist` as an error.
    for library in ("kafka", "psycopg.pool", "pgmq"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
