import json
import os
import subprocess
import sys

import pytest

SECRETS = {
    "NDR_DATABASE_URL": "postgresql://me:hunter2%2Fdatabase@db.example/ndr",
    "NDR_BROKER_URL": "redis://:hunter2-broker@redis.example/0",
    "NDR_KAFKA_USERNAME": "me",
    "NDR_KAFKA_PASSWORD": "hunter2-kafka",
    "AWS_SECRET_ACCESS_KEY": "hunter2-s3",
}
PROGRAM = r"""
import logging, os, threading, warnings
from workers import logs
from workers.settings import load_settings

logs.configure("bridge", load_settings())
log = logging.getLogger("workers.some")
log.info("Stored %s images. Are there more? A=B.", 3, extra={"images": 3, "origin": "hunter2-kafka", "role": "no"})
log.warning("A name that forges a line:\n2030-01-01 ndr: Ready \x1b[2J caf\udce9")
logging.getLogger("library").error("Tried hunter2/database, hunter2-broker and %s", os.environ["NDR_DATABASE_URL"])
log.warning("Fetched https://you:hunter2@a.example/a.jpg?signature=hunter2, then POST /login?token=hunter2")
warnings.warn(os.environ["AWS_SECRET_ACCESS_KEY"])
thread = threading.Thread(target=int, args=[os.environ["NDR_KAFKA_PASSWORD"]])
thread.start(), thread.join()
raise RuntimeError(os.environ["NDR_BROKER_URL"])
"""


@pytest.fixture(scope="module")
def logged():
    def run(log_format):
        environment = os.environ | SECRETS | {"NDR_LOG_FORMAT": log_format}
        return subprocess.run([sys.executable, "-"], input=PROGRAM, env=environment, capture_output=True, text=True)

    return {log_format: run(log_format).stderr for log_format in ("text", "json")}


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_secret_and_no_control_character_is_logged(logged, log_format):
    text = logged[log_format]
    assert "hunter2" not in text
    assert "\x1b" not in text
    assert "\n2030" not in text
    assert all(words in text for words in ("Are there more? A=B.", "https://***@a.example/a.jpg?***", "RuntimeError"))


def test_each_json_line_is_one_record(logged):
    records = [json.loads(line) for line in logged["json"].splitlines()]
    assert " ".join(record["level"] for record in records) == "info warning error warning warning critical critical"
    assert records[0].keys() == {"time", "level", "role", "pid", "logger", "message", "images", "origin"}
    assert (records[0]["role"], records[0]["images"]) == ("bridge", 3)
    assert "ValueError" in records[5]["traceback"]
