"""Email digests: one mail for all the alerts since the last, and none if there were none."""

import logging
import smtplib
import ssl
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

from sqlalchemy import Engine

from ndr_core.errors import NdrError
from workers.notify import turns
from workers.settings import Settings
from workers.store import deliveries, endpoints
from workers.store.alerts import Alert
from workers.store.endpoints import Endpoint
from workers.store.schema.rights import DeliveryState
from workers.templating import environment
from workers.text import counted, first_line

log = logging.getLogger(__name__)

ANSWER_SECONDS = 20
# One mail sums up at most this many alerts, and names this many sites. The rest wait for the next.
MAX_ALERTS, SITES_NAMED = 50_000, 20
PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_TEMPLATES = environment("workers.notify")


def checked_address(typed: str) -> str:
    try:
        return Address(addr_spec=typed.strip()).addr_spec
    except Exception:  # The parser raises many kinds of error.
        raise NdrError(f"{typed!r} is not an email address: write one, like name@example.com.") from None


def _compose(settings: Settings, endpoint: Endpoint, alerts: Sequence[Alert]) -> EmailMessage:
    sites: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for alert in alerts:
        sites[alert.site][alert.work_title or alert.work_name] += 1
    ranked = sorted(sites.items(), key=lambda item: -item[1].total())
    headline = f"{counted(len(alerts), 'new alert')} on {counted(len(sites), 'site')}" if alerts else "A test digest"
    values = {"headline": headline, "sites": ranked[:SITES_NAMED], "more": len(ranked[SITES_NAMED:])}
    values |= {"owner": endpoint.owner, "home": settings.dashboard_url}
    mail = EmailMessage()
    mail["Subject"], mail["From"], mail["To"] = f"{headline} for {endpoint.owner}", settings.mail_from, endpoint.address
    mail["Date"], mail["Message-ID"] = formatdate(), make_msgid(domain=mail["From"].addresses[0].domain)
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(_TEMPLATES.get_template("digest.txt").render(values), cte="quoted-printable")
    mail.add_alternative(_TEMPLATES.get_template("digest.html").render(values), subtype="html", cte="quoted-printable")
    return mail


def _send(settings: Settings, mail: EmailMessage) -> None:
    url = urlsplit(settings.smtp_url.get_secret_value() if settings.smtp_url else "")
    host, port, tls = url.hostname or "", url.port or PORTS[url.scheme], ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(host, port, timeout=ANSWER_SECONDS, context=tls)
        if url.scheme == "smtps"
        else smtplib.SMTP(host, port, timeout=ANSWER_SECONDS)
    ) as server:
        if url.scheme == "smtp" and host not in _THIS_MACHINE:
            server.starttls(context=tls)
        if url.username:
            server.login(unquote(url.username), unquote(url.password or ""))
        server.send_message(mail)


def take_turn(settings: Settings, engine: Engine, endpoint: Endpoint) -> None:
    due = turns.wanted(engine, endpoint.id, MAX_ALERTS)
    problem = None
    try:
        if due:
            _send(settings, _compose(settings, endpoint, list({a.id: a for _, a in due if a}.values())))
    except OSError as error:
        log.warning("A digest was not sent: %s", first_line(error))
        refused = isinstance(error, smtplib.SMTPRecipientsRefused)
        problem = "the mail server refused the address" if refused else "the mail server did not take it"
    with engine.begin() as connection:
        pause = timedelta(hours=endpoint.hours or 0) if due else timedelta()
        if problem:
            turns.set_back(connection, [delivery for delivery, _ in due], problem)
            pause = min(pause, timedelta(seconds=turns.RETRY_SECONDS[: endpoint.failures + 1][-1]))
        else:
            deliveries.record(connection, [delivery.id for delivery, _ in due], DeliveryState.DELIVERED)
        endpoints.release(connection, endpoint.id, pause, failed=bool(problem))
