"""The real application on a real database. The test plays the worker and the notifier, so nothing waits on time."""

import os
from datetime import UTC, datetime
from unittest import mock

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from workers.cli import main
from workers.notify.notifier import Notifier
from workers.settings import Settings
from workers.store import keys, owners
from workers.store.schema.rights import KeyRole
from workers.web.server import create_app


class Client:
    """Calls the API with one key. Each call must have the status that is expected, by default any success."""

    def __init__(self, http, key):
        self.http, self.key = http, key

    def send(self, method, path, **options):
        url = path if path.startswith("/") else f"/api/v1/{path}"
        return self.http.request(method, url, headers={"Authorization": f"Bearer {self.key}"}, **options)

    def __call__(self, method, path, expect=None, **options):
        response = self.send(method, path, **options)
        assert response.status_code == expect if expect else response.is_success, response.text
        return response.json() if response.content and "json" in response.headers["content-type"] else response

    def alerts(self, **filters):
        return self("GET", "alerts", params={"order": "oldest", **filters})["items"]

    def states(self):
        return {alert["url"]: alert["state"] for alert in self.alerts()}

    def review(self, alert, state=None, note=None):
        return self("POST", f"alerts/{alert['id']}/review", json={"state": state, "note": note})

    def allow(self, pattern, **more):
        return self("POST", "rules", json={"pattern": pattern, **more})


class Web:
    def __init__(self, pipeline, settings, http):
        self.pipeline, self.settings, self.http = pipeline, settings, http
        self.studio, self.crawler = self.client("owner", "studio"), self.client("crawler")

    def client(self, role, owner=None):
        with self.pipeline.engine.begin() as connection:
            _, secret = keys.create(connection, KeyRole(role), owner and owners.create(connection, owner), "")
        return Client(self.http, secret)

    def work_file(self, name="chelsea.png", called=None):
        return called or name, (self.pipeline.samples.works / name).read_bytes()

    def copy_file(self, name="cat-grey.jpg"):
        return name, (self.pipeline.samples.crawl / name).read_bytes()

    def register(self, name="chelsea.png", by=None, called=None, **details):
        files = {"file": self.work_file(name, called)}
        (work,) = (by or self.studio)("POST", "works", files=files, data=details)["items"]
        self.pipeline.drain()
        return work

    def see(self, url, page="", copy="cat-grey.jpg", at=None):
        sighting = {"url": url, "page": page, "seen_at": (at or datetime.now(UTC)).isoformat()}
        self.crawler("POST", "images", files={"file": self.copy_file(copy)}, data=sighting)
        self.pipeline.drain()

    def notify(self, **changed):
        """Give each endpoint one turn, without waiting out any delay."""
        self.pipeline.sql("UPDATE endpoints SET due_at = now()")
        self.pipeline.sql("UPDATE deliveries SET due_at = due_at - interval '2 days'")
        for turn in Notifier(self.settings.model_copy(update=changed), self.pipeline.engine).step():
            turn.join()

    def ndr(self, *arguments, **options):
        url, folder = self.settings.database_url.get_secret_value(), str(self.settings.data_dir)
        with mock.patch.dict(os.environ, NDR_DATABASE_URL=url, NDR_DATA_DIR=folder):
            return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def web(pipeline):
    url = pipeline.engine.url.render_as_string(hide_password=False)
    # No mail goes to this server: a test that sends some starts its own.
    settings = Settings(
        data_dir=pipeline.folder, database_url=url, webhook_networks="127.0.0.1", smtp_url="smtp://127.0.0.1"
    )
    with TestClient(create_app(settings, pipeline.engine), follow_redirects=False) as http:
        yield Web(pipeline, settings, http)
