import os
import re
import signal
import tempfile
from pathlib import Path

import httpx2

from tests.harness.patience import eventually
from tests.harness.system import Ndr


def test_the_demo_shows_each_copy_and_ends_with_a_link_that_signs_in(tmp_path, samples):
    ndr = Ndr(tmp_path)
    with tempfile.TemporaryDirectory() as scratch:
        ndr.environment["TMPDIR"] = scratch
        shown = ndr("demo").stdout
        try:
            assert [name for name in (*samples.copies, *samples.innocent) if name in shown] == list(samples.copies)
            with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                assert "Review 11 alerts" in browser.get(shown.splitlines()[-1]).text
        finally:
            os.kill(int(re.search(r"`kill (\d+)`", shown)[1]), signal.SIGTERM)
            eventually(lambda: not list(Path(scratch).glob("ndr-demo-*")))
    assert not ndr.data.exists()
