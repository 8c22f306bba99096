import subprocess
import sys

SCRIPT = """
import sys
from pathlib import Path
from numba.core import event
from threadpoolctl import threadpool_info
from ndr_core import Index, Matcher, Model, Segment, runtime
from tests.unit.matcher.photos import NAMES, encoded, photo

runtime.single_threaded()
runtime.warm_up(matcher := Matcher(Model.load()))
with event.install_recorder("numba:compiler_lock") as loading:
    files = [encoded(photo(name).resize(size), "PNG") for name in NAMES[:2] for size in ((2, 2), (20, 90), (700, 500))]
    works = [matcher.describe(data).fingerprint for data in files]
    watchlist = Index([Segment.build(enumerate(works), into=Path(sys.argv[1]))], {1})
    archive = Segment.build((id, matcher.check(data, watchlist).fingerprint) for id, data in enumerate(files))
    matcher.suspects(works, Index([archive]))
print(runtime.is_compiled(), len(loading.buffer), {pool["num_threads"] for pool in threadpool_info()})
"""


def test_a_prepared_process_has_no_kernel_left_to_compile_and_no_spare_threads(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "index"], text=True)
    assert output.strip() == "True 0 {1}"
