import csv
import json
import os
from pathlib import Path

import pytest

from workers.cli.output import write
from workers.text import file_url, location

NAMES = ["a b.jpg", "été 日本.jpg", os.fsdecode(b"caf\xe9.jpg"), "100%25#?.jpg", 'a,"b"\n.jpg', "a\rb.jpg", "=1+1.jpg"]


def through_csv(tmp_path, value):
    write("csv", ["cell"], [{"cell": value}], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        (row,) = csv.DictReader(file)
    return row["cell"]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_a_file_name_survives_its_url_and_the_csv(tmp_path, name):
    assert through_csv(tmp_path, location(file_url(tmp_path / name))) == str(tmp_path / name)


def test_a_web_address_is_shown_as_it_came():
    assert location("https://a.example/a%20b.jpg") == "https://a.example/a%20b.jpg"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_no_cell_is_a_formula(tmp_path, text):
    assert through_csv(tmp_path, text) == f"'{text}"
    assert through_csv(tmp_path, Path(text)) == f"./{text}"


@pytest.mark.parametrize("output_format", ["table", "json"])
def test_control_characters_do_not_reach_the_terminal(capsys, output_format):
    write(output_format, ["cell"], [{"cell": "a\x1b[2J\x9b\x7f\u202e\udce9z"}])
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))


@pytest.mark.parametrize("rows", [[], [{"a": 1}], [{"a": 1}, {"a": "\udce9"}]])
def test_json_is_one_array(capsys, rows):
    write("json", ["a"], iter(rows))
    assert json.loads(capsys.readouterr().out) == rows
