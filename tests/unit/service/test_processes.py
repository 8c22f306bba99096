import subprocess
import sys

WITHOUT_IMPORTS = """
import signal, sys
from workers.system.processes import spawn
sys.path.clear()
sys.meta_path.clear()
sys.exit(spawn(["echo", "started"], signal.SIGTERM).wait())
"""


def test_a_child_starts_without_reading_the_installation():
    """Root's PostgreSQL runs as `nobody`, who cannot read an installation in root's home."""
    result = subprocess.run([sys.executable, "-c", WITHOUT_IMPORTS], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "started\n"), result.stderr
