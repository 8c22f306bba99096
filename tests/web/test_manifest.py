import csv
import io
import json
import shutil
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndr_core.errors import NdrError
from workers import manifest, sheets
from workers.details import Details

CLEAN = 'file,title,reference,tags\nété.jpg,"Un café, près de la fenêtre",007,"a, b"\nb.png,,,\n'
EXPECTED = [
    ("été.jpg", Details(title="Un café, près de la fenêtre", reference="007", tags=["a", "b"])),
    ("b.png", Details()),
]
SEMICOLONS = 'File Name;Title;SKU;Keywords\r\nété.jpg;Un café, près de la fenêtre;="007";a, b\r\nb.png;;;\r\n;;;\r\n'


def entries(data):
    read = manifest.read(data)
    assert read.reasons() == []
    return [(entry.file, entry.details) for entry in read.entries]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        f"Works of 2030,,,\n\n{CLEAN}".encode(),
        CLEAN.replace(",title,", " , Title (optional) ,").encode(),
        f"sep=;\r\n{SEMICOLONS}".encode("cp1252"),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(data):
    assert entries(data) == EXPECTED


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("ab ,;\t|\"'\né", max_size=12), min_size=1, max_size=4), st.sampled_from(sheets.SEPARATORS))
def test_any_title_survives_any_separator(titles, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("file", "title"), *(("a", t) for t in titles)])
    read = entries(text.getvalue().encode("utf-8-sig"))
    assert [details.title for _, details in read] == [" ".join(title.split()) or None for title in titles]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no column called file"),
        (b"a.jpg,A title\n", "no column called file"),
        (b"file,title\n", "no rows"),
        (b"file,title,title\na,b,c\n", "two columns"),
        (b'file,title\na.jpg,"open\nb.jpg,B\n', "Line 2: a quotation mark"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xff\xfe\x00\x00" * 9, "CSV UTF-8"),
    ],
)
def test_a_manifest_that_cannot_be_read_says_why(data, words):
    with pytest.raises(NdrError, match=words):
        manifest.read(data)


def test_doubtful_rows_are_left_out_by_line():
    rows = [
        "file,title,ref",
        "a.jpg,Sun, sea,1",
        "a.jpg,A,1.23E+11",
        ",B,",
        "twin.jpg",
        "gone.jpg",
        "C:\\x\\2\\TWIN.JPG",
    ]
    read = manifest.read("\n".join([*rows, "é.jpg,One", "é.jpg,Two"]).encode())
    paths = ["a.jpg", "1/twin.jpg", "2/twin.jpg", unicodedata.normalize("NFD", "é.jpg")]
    assert list(read.locate((path, path) for path in paths)) == paths[2:]
    expected = {2: "more cells", 3: "lost digits", 4: "missing", 5: "several", 6: "no picture", 9: "line 8 too"}
    assert {line: expected.get(line, "?") in problem for line, problem in read.problems.items()} == dict.fromkeys(
        expected, True
    )


def test_a_manifest_registers_files_and_labels_uploads(web, tmp_path, samples):
    shutil.copytree(samples.works, tmp_path / "shoot" / "day 1")
    (sheet := tmp_path / "shoot" / "list.csv").write_text(
        "file;title\nday 1\\chelsea.png;Cat\nCOFFEE.png;Cup\nno.jpg;\n"
    )
    result = web.ndr("import", sheet, "--owner", "studio")
    assert (result.exit_code, "Line 4: there is no picture no.jpg" in result.stderr) == (1, True)
    web.register("rocket.jpg", called="up/rocket.jpg")
    data = b"file,tags,title\nrocket.jpg,space,Rocket\ncoffee.png,drink,\n"
    assert web.studio("POST", "works/manifest", files={"file": ("a.csv", data)}) == {"updated": 2, "problems": []}
    listed = json.loads(web.ndr("works", "--format", "json").stdout)
    assert [(work["name"], work["title"], work["tags"]) for work in listed] == [
        ("chelsea.png", "Cat", []),
        ("coffee.png", "Cup", ["drink"]),
        ("rocket.jpg", "Rocket", ["space"]),
    ]
