import subprocess
import sys

SCRIPT = """
from threadpoolctl import threadpool_info
from ndr_core import Matcher, Model, runtime
runtime.single_threaded()
runtime.warm_up(Matcher(Model.load()))
print(runtime.is_compiled(), {pool["num_threads"] for pool in threadpool_info()})
"""


def test_a_prepared_process_is_compiled_and_has_no_spare_threads(default_matcher):
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).strip() == "True {1}"
