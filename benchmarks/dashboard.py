"""Times the dashboard's pages, the API's lists and Grafana's queries on a million alerts.

The alerts are made up in SQL, in a temporary database. One owner has four fifths of them. A few sites and works have
tens of thousands each, and most have a handful. Pages and lists are timed over HTTP, from a server in its own process.

    python -m benchmarks.dashboard
"""

import json
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import click
from sqlalchemy import Engine

from workers.settings import Settings
from workers.store import keys, logins
from workers.store.database import open_engine, run
from workers.store.migrate import migrate
from workers.store.paging import Cursor
from workers.store.schema.rights import KeyRole
from workers.system.postgres import embedded_postgres
from workers.system.processes import NDR_COMMAND, spawn
from workers.web.probe import answers, free_port

GRAFANA = Path(__file__).parents[1] / "deploy/grafana/dashboards/ndr.json"
OWNERS, TARGET_MS = 100, 200
ANALYSTS = {
    "SQL: an alert by its id": "SELECT * FROM alerts WHERE id = (SELECT id FROM latest_alerts LIMIT 1)",
    "SQL: a day by site": "SELECT site, count(*) FROM alerts WHERE raised_at > now() - interval '1d' GROUP BY 1",
}

# Each alert has a sighting of its own, and every four share an image and a match. The year's alerts are in time order.
FILL = """
    SELECT setseed(0);
    INSERT INTO owners (name) SELECT 'owner ' || n FROM generate_series(1, :owners) AS n;
    INSERT INTO works (owner_id, name, source, sha256, title, tags, width, height, state)
    SELECT CASE WHEN n % 5 > 0 THEN 1 ELSE 2 + n / 5 % (:owners - 1) END, n || '.jpg', 'upload:' || n, md5('w' || n),
           'Picture number ' || n, ARRAY['tag' || n % 50], 4000, 3000, 'active'
    FROM generate_series(1, :works) AS n;
    INSERT INTO images (sha256, size, width, height, state, received_at)
    SELECT md5('i' || n), 1, 800, 600, 'indexed', now() - interval '1 day' * (1 - n * 4.0 / :alerts)
    FROM generate_series(1, :alerts / 4) AS n;
    INSERT INTO matches (work_id, image_id, model, score, channels, outline, work_share, image_share, mirrored, changes)
    SELECT floor(power(:works, random())), n, 'm', 0.99, '{local}', '[[0,0],[800,0],[800,600],[0,600]]', 1, 1, false,
           '{mirrored}'
    FROM generate_series(1, :alerts / 4) AS n;
    INSERT INTO sightings (image_id, url, page, url_key, page_key)
    SELECT (n + 3) / 4, 'https://cdn.example/pictures/' || md5('u' || n) || '.jpg',
           'https://site' || floor(power(:sites, sqrt(random()))) * (n % 9 > 0)::int || '.example/page/' || n,
           sha256(int8send(n)), sha256(int8send(-n))
    FROM generate_series(1, :alerts / 4 * 4) AS n;
    INSERT INTO alerts (match_id, sighting_id, url_key, owner_id, work_id, site, state, raised_at)
    SELECT m.id, s.id, s.url_key, w.owner_id, w.id, split_part(s.page, '/', 3),
           (ARRAY['new', 'licensed', 'ignored', 'infringing', 'resolved', 'notice_sent'])[1 + floor(6 * random() ^ 3)],
           now() - interval '365 days' * (1 - s.id * 1.0 / :alerts)
    FROM sightings s JOIN matches m ON m.id = s.image_id JOIN works w ON w.id = m.work_id ORDER BY s.id;
    INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM alerts
"""


def grafana_queries(owners: Sequence[str]) -> dict[str, str]:
    """Each query of the Grafana dashboard, with its variable and macro filled in as Grafana does."""
    board = json.loads(GRAFANA.read_text())
    queries = {variable["label"]: variable["query"] for variable in board["templating"]["list"]}
    queries |= {f"{p['title']} ({t['refId']})": t["rawSql"] for p in board["panels"] for t in p["targets"]}
    listed, month = ",".join(f"'{owner}'" for owner in owners), "day BETWEEN now() - interval '30 days' AND now()"
    return {
        title: sql.replace("${owner:sqlstring}", listed).replace("$__timeFilter(day)", month)
        for title, sql in queries.items()
    }


def _fill(engine: Engine, alerts: int) -> None:
    with engine.begin() as connection:
        run(connection, "SET LOCAL work_mem = '256MB'")
        run(connection, FILL, alerts=alerts, owners=OWNERS, works=alerts // 20, sites=alerts // 20)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        run(connection, "VACUUM ANALYZE")


def _paths(engine: Engine) -> list[str]:
    with engine.connect() as connection:
        work = run(connection, "SELECT uuid FROM works WHERE id = 1").scalar()
        sql = """
            SELECT id, raised_at FROM alerts WHERE owner_id = 1 AND raised_at < now() - interval '300 days'
            ORDER BY raised_at DESC LIMIT 1
        """
        alert, time = run(connection, sql).one()
    deep, site = f"cursor={Cursor(time, alert)}", "site=site0.example"
    lists = ["", deep, "order=oldest", "state=not_a_match", "state=infringing&state=notice_sent", site, f"work={work}"]
    lists += [f"work={work}&site=none.example", f"{site}&until={time.date()}"]
    inboxes = ["", "state=all", "sort=newest", "offset=10000", "q=999", "by=work", "by=work&q=999", "by=alert"]
    inboxes += [f"by=alert&{deep}", site, f"work={work}&state=all"]
    works = ["", "q=none", "tag=tag7", "state=paused"]
    return [
        *("/", "/?days=365", "/pulse", f"/alerts/{alert}", f"/works/{work}", "/works", "/works?q=none"),
        *(f"/inbox?{query}" for query in inboxes),
        *(f"/api/v1/alerts?{query}" for query in lists),
        *(f"/api/v1/works?{query}" for query in works),
    ]


def _get(port: int, key: str, path: str) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        if (body := response.read()) and response.status != 200:
            raise click.ClickException(f"{path} answered {response.status}: {body[:200]!r}")


def _milliseconds(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def measure(engine: Engine, port: int, repeats: int) -> dict[str, dict[str, float]]:
    """For each request or query, its median time for the largest owner, a small one and the operator."""
    table: dict[str, dict[str, float]] = {}
    paths = _paths(engine)
    for who, owner in {"large": 1, "small": OWNERS, "all": None}.items():
        with engine.begin() as connection:
            _, key = keys.create(connection, KeyRole.OWNER if owner else KeyRole.OPERATOR, owner, "")
            logins.create(connection, f"reader_{who}", key, owner)
        for path in paths if owner else [*paths, "/system"]:
            if who != "small" or not any(part in path for part in ("work=", "/alerts/", "/works/")):
                table.setdefault(path, {})[who] = _milliseconds(partial(_get, port, key, path), repeats)
        names = [f"owner {number}" for number in ([owner] if owner else range(1, OWNERS + 1))]
        with open_engine(engine.url.set(username=f"reader_{who}", password=key)) as reader, reader.connect() as sql:
            queries = {f"Grafana: {title}": query for title, query in grafana_queries(names).items()}
            for title, query in (queries | ANALYSTS).items():
                table.setdefault(title, {})[who] = _milliseconds(partial(run, sql, query), repeats)
    return table


def report(table: dict[str, dict[str, float]]) -> None:
    click.echo(f"{'Median ms':<64}{'large':>8}{'small':>8}{'all':>8}")
    for name, times in table.items():
        cells = "".join(f"{times[who]:8.0f}" if who in times else " " * 8 for who in ("large", "small", "all"))
        click.echo(f"{name[:62]:<64}{cells}")
    slowest = max(max(times.values()) for times in table.values())
    click.echo(f"Slowest: {slowest:.0f} ms, against a target of {TARGET_MS} ms. Load: {os.getloadavg()[0]:.1f}")


@click.command(help=__doc__)
@click.option("--alerts", default=1_000_000, show_default=True)
@click.option("--repeats", default=5, show_default=True)
def main(alerts: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder, embedded_postgres(Settings(data_dir=Path(folder))) as (url, _):
        port = free_port()
        settings = {"NDR_DATABASE_URL": url.render_as_string(False), "NDR_DATA_DIR": folder, "NDR_PORT": str(port)}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NDR_")} | settings
        with open_engine(url) as engine:
            migrate(engine, with_queue=False)
            with spawn([*NDR_COMMAND, "run", "web"], signal.SIGTERM, env=environment) as server:
                try:
                    _fill(engine, alerts)
                    while server.poll() is None and not answers("127.0.0.1", port, "/healthz"):
                        time.sleep(0.1)
                    report(measure(engine, port, repeats))
                finally:
                    server.terminate()


if __name__ == "__main__":
    main()
