import os
import subprocess
import sys
from pathlib import Path

from support.fuzz_targets import TARGETS

TESTS = Path(__file__).parents[2]


def test_damaged_input_is_read_or_refused():
    paths = os.pathsep.join([str(TESTS), str(TESTS.parent), os.environ.get("PYTHONPATH", "")])
    # Each arena reserves address space, and glibc makes more of them on a machine with more cores.
    environment = {**os.environ, "PYTHONPATH": paths, "MALLOC_ARENA_MAX": "2"}
    command = [sys.executable, "-m", "support.fuzz", "640"]
    run = subprocess.run(command, env=environment, capture_output=True, timeout=300)
    report = run.stdout.decode(errors="replace")
    failure = report[report.find("FAILED") :] if "FAILED" in report else report[-100:]
    assert run.returncode == 0, f"{failure[:3000]}\n{run.stderr[-3000:]}"
    assert all(f"total {target.__name__} read" in report for target in TARGETS)
