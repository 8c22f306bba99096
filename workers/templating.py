"""Jinja, with the words that pages, mails and reports share. HTML is always escaped."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from workers.text import counted, is_web_url

_UNITS = {"year": 365 * 86400, "month": 30 * 86400, "day": 86400, "hour": 3600, "minute": 60}


def _span(seconds: float) -> str:
    unit = next((name for name, length in _UNITS.items() if seconds >= length), "second")
    return counted(int(seconds // _UNITS.get(unit, 1)), unit)


def _ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    if abs(seconds) < _UNITS["minute"]:
        return "just now"
    return f"{_span(seconds)} ago" if seconds > 0 else f"in {_span(-seconds)}"


def environment(package: str) -> Environment:
    """For the files in a package's folder `templates`."""
    templates = Environment(
        loader=PackageLoader(package),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "ago": _ago,
        "span": _span,
        "counted": counted,
        "number": "{:,}".format,
        "percent": lambda share: f"{min(share, 0.999):.1%}",  # Nothing is certain.
        "site": lambda site: site or "Local files",
        "state": lambda state: state.replace("_", " ").capitalize(),
        "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    }
    templates.tests |= {"web_url": is_web_url, "past": lambda time: time < datetime.now(UTC)}
    return templates
