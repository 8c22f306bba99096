"""Someone who types the examples, in a folder that has the files which they name."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.harness.patience import eventually
from tests.harness.system import COMMAND_SECONDS
from workers.samples import photo
from workers.system.processes import spawn

# The work of which poster.jpg is a copy.
POSTERS_WORK = "chelsea.png"


class Reader:
    def __init__(self, folder, samples, ndr, api=None):
        self.folder, self.ndr, self.api = folder, ndr, api
        shutil.copytree(samples.works, folder / "my-photos")
        shutil.copytree(samples.crawl, folder / "downloads")
        photo("astronaut.png").save(folder / "work.jpg")
        photo("gravel.png").save(folder / "sunset.jpg")
        shutil.copy(samples.crawl / "astronaut-in-a-page.jpg", folder / "screenshot.png")
        # New bytes for each reader, so that no alert of another test can pass for this one's.
        self.poster = (samples.crawl / "cat-captioned.jpg").read_bytes() + uuid.uuid4().bytes
        (folder / "poster.jpg").write_bytes(self.poster)

        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        ours = {"PATH": path, "HOME": str(folder), "no_proxy": "127.0.0.1"}
        self._options = {"cwd": folder, "env": ndr.environment | ours}

    def local(self, code, changes=()):
        """The example with the addresses of the test's own servers, and with each of `changes` made."""
        for written, actual in dict(changes).items():
            assert written in code
            code = code.replace(written, actual)
        code = code.replace("127.0.0.1:8470", f"127.0.0.1:{self.ndr.port}")
        return code.replace("localhost:9092", self.ndr.environment["NDR_KAFKA"])

    def _run(self, *command):
        result = subprocess.run(
            command, input="", text=True, capture_output=True, timeout=COMMAND_SECONDS, **self._options
        )
        assert result.returncode == 0, f"{result.stderr}\n{self.ndr.log()}"
        return result

    def shell(self, code, changes=()):
        """Fails if any of its commands does."""
        return self._run("bash", "-euo", "pipefail", "-c", self.local(code, changes))

    def python(self, code):
        return self._run(sys.executable, "-c", self.local(code))

    @contextmanager
    def running_python(self, code, output):
        """For an example that never ends."""
        with output.open("w") as file:
            process = spawn([sys.executable, "-c", self.local(code)], signal.SIGKILL, stdout=file, **self._options)
        with process:
            try:
                yield process
            finally:
                process.kill()

    def get(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def alerts(self):
        return self.get("alerts", limit=500)["items"]

    def poster_seen(self, times=1):
        """Waits for the poster's alerts, and gives the URL and page of each."""
        sha256 = hashlib.sha256(self.poster).hexdigest()

        def raised():
            found = [alert for alert in self.alerts() if alert["image"]["sha256"] == sha256]
            return found if len(found) >= times else None

        alerts = eventually(raised)
        assert {alert["work"]["name"] for alert in alerts} == {POSTERS_WORK}
        return sorted((alert["url"], alert["page"]) for alert in alerts)

    def submit_poster(self, url):
        self.api.post("images", data={"url": url}, files={"file": self.poster}).raise_for_status()
