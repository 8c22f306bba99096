import os
import time
from contextlib import closing

import pytest

from ndr_core.errors import UnreadablePicture
from workers.web.darkroom import Lane


def test_a_process_that_dies_or_hangs_fails_one_call_and_is_replaced():
    with closing(Lane(1, seconds=2)) as lane:
        processes = {os.getpid()}
        for fatal in ((os._exit, 9), (time.sleep, 600)):
            processes.add(lane.call(os.getpid))
            with pytest.raises(UnreadablePicture, match="could not be decoded"):
                lane.call(*fatal)
        assert len(processes | {lane.call(os.getpid)}) == 4
