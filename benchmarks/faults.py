"""Runs a crawl through real Kafka twice: calmly on one worker, and on two machines whose parts are killed at random.

    python -m benchmarks.faults PHOTOS

It fails unless both runs give the same alerts. It kills only processes that it has started. See docs/faults.md.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.harness import crawls
from tests.harness.chaos import monitor
from tests.harness.kafka import start_kafka
from tests.harness.servers import BROKERS, start_broker

# Struck while the works are being described.
REGISTRATION_FAULTS = ("pool process", "indexer", "PostgreSQL")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--works", type=int, default=1000, help="at most")
    parser.add_argument("--broker", choices=BROKERS, default="redis")
    parser.add_argument("--repeats", type=int, default=3, help="how often each fault strikes")
    parser.add_argument("--together", type=int, default=2, help="faults that strike before the system has recovered")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which data and logs stay")
    arguments = parser.parse_args()
    works, others = crawls.split(arguments.photos, arguments.works)
    contents = list(crawls.crawl(works, others, arguments.images))

    with ExitStack() as stack:
        folder = (arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        folder.mkdir(exist_ok=True)
        kafka = stack.enter_context(start_kafka(folder))
        if kafka.server is None:
            sys.exit(f"This needs a Kafka that can be killed, and has only {kafka.name}.")
        broker = stack.enter_context(start_broker(arguments.broker, folder))
        print(f"{len(works):,} works, {len(contents):,} images, {kafka.name}, {arguments.broker}", flush=True)

        with monitor(folder / "calm", kafka, broker, machines=1) as calm:
            calm.register(works)
            calm.stream(contents, [()])
            expected = calm.outcome().pairs
        print(f"The calm run gave {len(expected):,} alerts.", flush=True)

        started, struck = time.monotonic(), Counter()

        def report(name):
            struck[name] += 1
            print(f"{time.monotonic() - started:6.1f} s  {name}", flush=True)

        with monitor(folder / "faults", kafka, broker, arguments.seed) as chaos:
            chaos.register(works, REGISTRATION_FAULTS, report)
            chaos.stream(contents, chaos.rounds(arguments.repeats, arguments.together), report)
            outcome = chaos.outcome()

    seconds, repeated = time.monotonic() - started, len(outcome.sent) - len(set(outcome.sent))
    print(f"{struck.total()} faults in {seconds:.0f} s: {len(outcome.stored):,} alerts, and {repeated:,} sent again.")
    flaws = outcome.flaws(expected, len(contents))
    for name, count in flaws.items():
        print(f"{count:6}  {name}")
    sys.exit(any(flaws.values()) or not expected)


if __name__ == "__main__":
    main()
