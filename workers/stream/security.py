"""TLS and SASL for Kafka's clients, and what to tell the user when they fail."""

import logging
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ndr_core.errors import NdrError
from workers.settings import Settings

# The client reports every failure to connect as a timeout. Only this logger is told the cause.
_CONNECTIONS = logging.getLogger("kafka.net.manager")
_CONNECTIONS.setLevel(logging.WARNING)
_CONNECTIONS.propagate = False
_CONNECTIONS.addHandler(logging.NullHandler())


def options(settings: Settings) -> dict[str, object]:
    chosen: dict[str, object] = {"security_protocol": settings.kafka_protocol}
    if settings.kafka_protocol.endswith("SSL"):
        chosen["ssl_context"] = _tls(settings)
    if settings.kafka_password:
        chosen["sasl_mechanism"] = settings.kafka_sasl_mechanism
        chosen["sasl_plain_username"] = settings.kafka_username
        chosen["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return chosen


def _tls(settings: Settings) -> ssl.SSLContext:
    """It always checks the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
    except ssl.SSLError:
        raise NdrError("NDR_KAFKA_CA_FILE is not valid: give certificates in PEM format.") from None
    if settings.kafka_cert_file:
        # Without any password, OpenSSL would ask for one on the terminal.
        password = settings.kafka_key_password.get_secret_value() if settings.kafka_key_password else ""
        try:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password)
        except ssl.SSLError:
            advice = "give PEM files in NDR_KAFKA_CERT_FILE and NDR_KAFKA_KEY_FILE, and check NDR_KAFKA_KEY_PASSWORD"
            raise NdrError(f"Kafka's client certificate cannot be loaded: {advice}.") from None
    return context


class _Causes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.errors += [argument for argument in record.args or () if isinstance(argument, BaseException)]


@contextmanager
def diagnosing(settings: Settings) -> Iterator[Callable[[], str]]:
    """Gives a function that says what to mend, after a client has failed to connect within the block."""
    causes = _Causes()
    _CONNECTIONS.addHandler(causes)
    try:
        yield lambda: _advice(settings, causes.errors)
    finally:
        _CONNECTIONS.removeHandler(causes)


def _advice(settings: Settings, errors: list[BaseException]) -> str:
    said = " ".join(map(str, errors))
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return "its certificate is not trusted, or names another host; check NDR_KAFKA_CA_FILE"
    # A broker hangs up on a wrong login, and over TLS the client then drops the answer that said so.
    if settings.kafka_password and ("Sasl" in said or "socket disconnected" in said):
        names = "NDR_KAFKA_USERNAME, NDR_KAFKA_PASSWORD and NDR_KAFKA_SASL_MECHANISM"
        return f"it hung up; check {names}, and that it speaks {settings.kafka_protocol}"
    return f"check the address, that it runs, and that it speaks {settings.kafka_protocol}"
