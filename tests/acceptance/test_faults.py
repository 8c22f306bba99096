"""A short, seeded version of benchmarks/faults.py, with Redis as the broker."""

import pytest

from tests.harness import crawls
from tests.harness.chaos import monitor, url_of
from tests.harness.servers import BROKERS, start_broker

IMAGES = 300


def test_killing_every_part_changes_no_alert(tmp_path, kafka, pipeline, samples):
    if kafka.server is None or not BROKERS["redis"]:
        pytest.skip("it needs a real Kafka and redis-server")
    works = sorted(samples.works.iterdir())
    contents = list(crawls.crawl(works, [samples.crawl / name for name in samples.innocent[: len(works)]], IMAGES))
    for work in works:
        pipeline.register(work.name)
    pipeline.drain()
    for number, data in enumerate(contents):
        pipeline.see(url_of(number), data=data)
    pipeline.drain()
    calm = pipeline.alerts()
    assert len(calm) > IMAGES // 3

    with start_broker("redis", tmp_path) as broker, monitor(tmp_path / "monitor", kafka, broker, seed=1) as chaos:
        chaos.register(works)
        chaos.stream(contents, chaos.rounds(repeats=1, together=6))
        flaws = chaos.outcome().flaws(calm, IMAGES)
        assert not any(flaws.values()), flaws
