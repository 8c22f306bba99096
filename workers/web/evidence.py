"""The evidence pack of an alert: a ZIP that can be checked and read without ndr. It holds no private notes."""

import base64
import hashlib
import json
import tempfile
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import IO

from anyio import CapacityLimiter, to_thread

from workers import payloads
from workers.store import inbox
from workers.store.alerts import Alert
from workers.web.access import Call
from workers.web.rendering import TEMPLATES

# Each holds an original in memory.
_PACKERS = CapacityLimiter(2)


async def pack(call: Call, alert: Alert) -> IO[bytes]:
    """An open temporary file, at its start."""
    originals = {
        f"original.{await call.darkroom.suffix(alert.work_sha256)}": alert.work_sha256,
        f"copy.{await call.darkroom.suffix(alert.image_sha256)}": alert.image_sha256,
    }
    views = {
        "work": await call.darkroom.large(alert.work_sha256),
        "outline": await call.darkroom.large(alert.image_sha256, alert.frame, alert.outline),
        "overlay": await call.darkroom.aligned(alert, blend=True),
    }
    alert = replace(alert, changes=alert.changes + await call.darkroom.tones(alert))
    return await to_thread.run_sync(_write, call, alert, originals, views, limiter=_PACKERS)


def _write(call: Call, alert: Alert, originals: dict[str, str], views: dict[str, bytes]) -> IO[bytes]:
    with call.engine.connect() as connection:
        sightings = inbox.sightings(connection, alert.id)
    made = {"made_at": datetime.now(UTC), "ndr_version": version("ndr"), "files": originals}
    record = payloads.Alert.of(alert).model_dump(mode="json") | {"sightings": [vars(each) for each in sightings]}
    report = TEMPLATES.get_template("evidence.html").render(
        made,
        alert=alert,
        work=call.work(alert.work_uuid),
        sightings=sightings,
        views={name: base64.b64encode(jpeg).decode() for name, jpeg in views.items()},
    )
    files = {
        "outline.jpg": views["outline"],
        "overlay.jpg": views["overlay"],
        "evidence.json": json.dumps(made | {"alert": record}, indent=2, default=datetime.isoformat).encode(),
        "report.html": report.encode(),
    }
    sums = originals | {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with zipfile.ZipFile(file, "w") as archive:
            for name in sums:
                archive.writestr(name, files.get(name) or call.blobs.get(originals[name]))
            archive.writestr("SHA256SUMS", "".join(f"{sha256}  {name}\n" for name, sha256 in sums.items()))
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file
