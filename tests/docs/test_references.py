"""What the pages name exists, and what users can type or read is named in them."""

import dataclasses
import pkgutil
import re
from urllib.parse import unquote, urlsplit

import click
import pytest
from fastapi import FastAPI

from ndr_core import Match
from tests.docs.pages import DOCS, PAGES, Page, quoted
from tests.harness.tools import CHECKOUT
from workers import metrics
from workers.cli import main
from workers.export import ALERT_COLUMNS
from workers.settings import Settings
from workers.store.database import run
from workers.store.schema import metadata
from workers.store.schema.rights import AlertState
from workers.web import api

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# `ndr` where a shell expects a command, and its words up to a comment, a pipe or the end of a substitution.
CALL = re.compile(r"(?:^|\$\(|\| |^\w+=\S+ )ndr ([a-z-].*?)(?= +#| \||\)|$)", re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
SETTINGS = {f"NDR_{name.upper()}" for name in Settings.model_fields} | {"NDR_LOGIN_PASSWORD"}


def commands(group=main, path=()):
    """Each command's words, with its options."""
    found = {path: {name for parameter in group.params for name in parameter.opts if name.startswith("--")}}
    for name, command in group.commands.items() if isinstance(group, click.Group) else ():
        found |= commands(command, (*path, name))
    return found


def calls(page):
    """The words and the options of each `ndr` command that the page shows."""
    for call in CALL.findall("\n".join(page.spans() + page.blocks("sh"))):
        first, second, *_ = *call.split(), ""
        options = set(OPTION.findall(call))
        if first.startswith("-"):
            yield (), options
        elif second and isinstance(main.commands.get(first), click.Group):
            yield from (((first, each), options) for each in second.split("|"))
        else:
            yield (first,), options


def first_cells(page, *headings):
    return {name for row in Page(page).rows(*headings) for name in quoted(row[0])}


@each_page
def test_links_lead_somewhere(page):
    for link in (urlsplit(link) for link in page.links() if not urlsplit(link).scheme):
        target = (page.path.parent / unquote(link.path)).resolve() if link.path else page.path
        assert target.exists(), link.geturl()
        if link.fragment:
            assert link.fragment in Page(str(target.relative_to(CHECKOUT.resolve()))).anchors(), link.geturl()


def test_the_readme_lists_every_page():
    listed = " ".join(row[0] for row in Page("README.md").rows("Page"))
    assert [page.name for page in DOCS if f"({page.name})" not in listed] == []


@each_page
def test_commands_and_options_exist(page):
    known = commands()
    for words, options in calls(page):
        assert words in known
        assert options - {"--help"} <= known[words], words

    benchmarks = OPTION.findall(" ".join(path.read_text() for path in CHECKOUT.glob("benchmarks/*.py")))
    alone = {option for span in page.spans() if span.startswith("--") for option in OPTION.findall(span)}
    assert alone - {"--help"}.union(benchmarks, *known.values()) == set()


def test_every_command_and_option_is_documented():
    shown = {(words, option) for page in PAGES for words, options in calls(page) for option in options}
    assert {(words, option) for words, options in commands().items() for option in options} - shown == set()
    leaves = {words for words in commands() if words and not isinstance(main.commands[words[0]], click.Group)}
    leaves |= {words for words in commands() if len(words) > 1}
    assert leaves - {words for words, _ in calls(Page("docs/commands.md"))} == set()


def test_the_settings_are_those_of_the_code():
    assert {name for page in PAGES for name in re.findall(r"\bNDR_[A-Z_]+", page.text)} == SETTINGS


def test_the_defaults_are_those_of_the_code():
    rows = [row for page in DOCS for first in ("Variable", "Setting") for row in page.rows(first, "Default")]
    written = {
        name.removeprefix("NDR_").lower(): value
        for names, values, _ in rows
        if re.fullmatch(r"`[^`]+`(, `[^`]+`)*", values) and "NDR_" not in values
        for name, value in zip(quoted(names), quoted(values), strict=True)
    }
    assert {"port", "fetch_max_bytes", "mail_from"} <= written.keys()
    assert Settings(**written).model_dump() == Settings().model_dump()


@each_page
def test_files_modules_and_make_targets_exist(page):
    targets = re.findall(r"^([a-z]+):", (CHECKOUT / "Makefile").read_text(), re.MULTILINE)
    for code in page.spans() + page.blocks("sh"):
        for path in re.findall(
            r"(?<![\w/])(?:ndr_core|workers|migrations|tests|benchmarks|deploy|docs)/[\w/.@-]*", code
        ):
            assert (CHECKOUT / path).exists(), path
        for name in re.findall(r"\bbenchmarks\.([a-z_]+)", code):
            assert (CHECKOUT / f"benchmarks/{name}.py").exists(), name
        for name in re.findall(r"\bndr_core(?:\.\w+)+", code):
            pkgutil.resolve_name(name)
        assert set(re.findall(r"^make (\w+)", code, re.MULTILINE)) <= set(targets)


def test_the_api_calls_are_those_of_the_code():
    (app := FastAPI()).include_router(api.router)
    served = {
        f"{method.upper()} {path.removeprefix(f'{api.PREFIX}/').replace('{id}', 'ID')}"
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    }
    spans = Page("docs/api.md").spans()
    assert {span.partition("?")[0] for span in spans if re.match(r"(GET|POST|PUT|PATCH|DELETE) ", span)} == served


def test_the_metrics_are_those_of_the_code():
    declared = {f"{metric.name}{{{metric.label}}}" if metric.label else metric.name for metric in metrics.ALL}
    assert first_cells("docs/operations.md", "Metric") == declared
    asked = " ".join(row[1] for row in Page("docs/operations.md").rows("To know"))
    assert set(re.findall(r"ndr_\w+", asked)) <= {metric.name for metric in metrics.ALL}


def test_the_columns_fields_states_and_tables_are_those_of_the_code():
    assert first_cells("docs/commands.md", "Column") == set(ALERT_COLUMNS)
    assert first_cells("docs/library.md", "Field") == {field.name for field in dataclasses.fields(Match)}
    assert first_cells("docs/dashboard.md", "State") == set(AlertState)
    assert first_cells("docs/architecture.md", "Table") <= metadata.tables.keys()


def test_the_views_are_those_of_the_database(engine):
    written, columns = {}, set()
    for view, _, cell in Page("docs/sql.md").rows("View"):
        if cell != "The same":
            columns = set(quoted(cell)) | ({*AlertState, "alerts"} if "the counts" in cell else set())
        written[quoted(view)[0]] = columns
    sql = """
        SELECT table_name, array_agg(CAST(column_name AS text)) FROM information_schema.columns
        WHERE table_schema = 'reporting' GROUP BY table_name
    """
    with engine.connect() as connection:
        assert written == {view: set(names) for view, names in run(connection, sql)}
