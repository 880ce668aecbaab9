"""Each file command at its usual size and at ten times that. Times are printed; memory is asserted."""

import shutil
import subprocess
import time

import pytest
from support.inputs import file_commands

STREAMING = {"can decode", "calibration apply", "filter assess"}


def measure(vocfleet, directory, arguments):
    """Seconds and peak MiB."""
    began = time.perf_counter()
    # A child's peak counts its parent's memory at the fork, so a small parent takes the measurement.
    command = ["/usr/bin/time", "--format", "%M", vocfleet.path, *arguments]
    result = subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - began, int(result.stderr.splitlines()[-1]) / 1024


@pytest.mark.soak
def test_memory_grows_no_faster_than_the_input(vocfleet, tmp_path):
    commands = file_commands(vocfleet, tmp_path / "usual", 1)
    file_commands(vocfleet, tmp_path / "tenfold", 10)
    for name, arguments in commands.items():
        if name == "optimize":
            # A solve's time depends on its model, and only the cases are to grow.
            shutil.copy(tmp_path / "usual/surrogate.model", tmp_path / "tenfold")
        (seconds, mib), (more_seconds, more_mib) = (
            measure(vocfleet, tmp_path / size, arguments) for size in ["usual", "tenfold"]
        )
        print(f"| `{name}` | {seconds:.3f} s | {more_seconds:.3f} s | {mib:.0f} MiB | {more_mib:.0f} MiB |")
        assert more_mib <= (mib + 4 if name in STREAMING else 10 * mib), name
