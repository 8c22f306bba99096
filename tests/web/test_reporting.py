import re
from contextlib import closing, contextmanager

import psycopg2
import pytest

from benchmarks.dashboard import grafana_queries
from tests.harness.patience import eventually

VIEWS = ("owners", "alerts", "latest_alerts", "works", "sites", "daily_counts")


@contextmanager
def login(web, *options):
    """A function that runs SQL through the connection string that the command prints."""
    with closing(psycopg2.connect(web.ndr("logins", "create", *options).stdout.strip())) as connection:
        connection.autocommit = True

        def query(sql):
            with connection.cursor() as cursor:
                cursor.execute(sql)
                return cursor.fetchall() if cursor.description else None

        query.connection = connection
        yield query


@pytest.fixture
def two_owners(web):
    web.register(title="Cat")
    web.register("coffee.png", by=web.client("owner", "rival"), called="secret.png")
    web.see("https://a.example/cat")
    web.see("https://secret.example/coffee", copy="coffee-tilted.jpg")


@pytest.mark.usefixtures("two_owners")
def test_a_confined_login_reads_one_owner_and_changes_nothing(web):
    with login(web, "--owner", "studio") as query:
        for view in VIEWS:
            assert query(f"SELECT owner FROM {view}") == [("studio",)], view
        assert query("SELECT site, work_title, state FROM alerts") == [("a.example", "Cat", "new")]
        assert query("TABLE pipeline_health") == query("TABLE throughput") == []

        query("SET default_transaction_read_only = off")
        for sql in (
            "TABLE public.works",
            "TABLE access.owners",
            "UPDATE public.logins SET owner_id = NULL",
            "DELETE FROM reporting.owners",
            "CREATE TABLE public.t ()",
            "CREATE TEMPORARY TABLE t ()",
            "SELECT pg_try_advisory_lock(1, 0)",
        ):
            with pytest.raises((psycopg2.errors.InsufficientPrivilege, psycopg2.errors.ObjectNotInPrerequisiteState)):
                query(sql)

        # Neither an error nor the row counts of a plan tell whether a guess about another owner is right.
        assert query("SELECT 1 FROM alerts WHERE 1 / (CASE WHEN site = 'secret.example' THEN 0 ELSE 1 END) = 2") == []
        for view, column, right in [
            ("alerts", "site", "secret.example"),
            ("alerts", "url", "https://secret.example/coffee"),
            ("alerts", "work_name", "secret.png"),
            ("alerts", "owner", "rival"),
            ("works", "name", "secret.png"),
            ("sites", "site", "secret.example"),
        ]:
            explain = f"EXPLAIN (ANALYZE, TIMING off, SUMMARY off) SELECT * FROM {view} WHERE {column} = "
            counts = [re.findall(r"rows=[\d.]+|Filter: \d+", str(query(f"{explain}'{each}'"))) for each in (right, "x")]
            assert counts[0] == counts[1], column

        assert web.ndr("logins", "delete", query("SELECT current_user")[0][0]).exit_code == 0
        with pytest.raises(psycopg2.Error):
            query("TABLE reporting.alerts")


@pytest.mark.usefixtures("two_owners")
def test_each_grafana_query_runs(web):
    with login(web) as everything, login(web, "--owner", "studio") as confined:
        for title, sql in grafana_queries(["studio", "rival"]).items():
            assert everything(sql), title
            assert "secret" not in str(confined(sql)), title


def test_an_owners_channel_tells_of_their_new_alerts_alone(web):
    web.register()
    web.register("coffee.png", by=web.client("owner", "rival"))
    web.studio.allow("client.example")
    with login(web, "--owner", "studio") as query:
        query(f"LISTEN {query('SELECT channel FROM owners')[0][0]}")
        web.see("https://a.example/coffee", copy="coffee-tilted.jpg")
        web.see("https://client.example/cat")
        web.see("https://a.example/cat")
        told = eventually(lambda: query.connection.poll() or query.connection.notifies)
    assert [each.payload for each in told] == [web.studio.alerts(state="new")[0]["id"]]


def test_a_login_never_takes_over_a_role_or_widens(web):
    assert "already" in web.ndr("logins", "create", "--name", "ndr").stderr
    for _ in range(2):
        made = web.ndr(
            "logins", "create", "--name", "analyst", "--owner", "studio", env={"NDR_LOGIN_PASSWORD": "a b@'%"}
        )
    psycopg2.connect(made.stdout.strip(), password="a b@'%").close()
    assert made.stdout.startswith("postgresql://analyst@")
    assert "other owners" in web.ndr("logins", "create", "--name", "analyst").stderr
