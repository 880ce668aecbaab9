"""`can decode` against `cantools decode`: a million frames of simulated reference modules, whole process."""

import csv
import io
import itertools
import random
import re
import subprocess
import sys
from pathlib import Path

from harness import Row, best_of

FRAMES = 1_000_000
CHECKED_FRAMES = 20_000


def write_log(path: Path, frames: int) -> None:
    rng = random.Random(1)
    messages = [(base + module, size) for module in range(1, 9) for base, size in [(0x400, 6), (0x410, 4)]]
    messages.append((0x420, 4))
    with path.open("w") as log:
        for number, (identifier, size) in zip(range(frames), itertools.cycle(messages)):
            scan, place = divmod(number, len(messages))
            time = f"{1_700_000_000 + 2 * scan}.{500 * place:06}"
            log.write(f"({time}) can0 {identifier:03X}#{rng.randbytes(size).hex().upper()}\n")


def ours(vocfleet: Path, dbc: Path, log: Path, output: int) -> str:
    return subprocess.run([vocfleet, "can", "decode", log, "--dbc", dbc], stdout=output, text=True, check=True).stdout


def peer(dbc: Path, log: Path, output: int) -> str:
    command = [sys.executable, "-m", "cantools", "decode", "--single-line", "--no-decode-choices", str(dbc)]
    with log.open() as frames:
        return subprocess.run(command, stdin=frames, stdout=output, text=True, check=True).stdout


def run(vocfleet: Path, work: Path) -> list[Row]:
    dbc, sample, log = work / "reference.dbc", work / "sample.log", work / "million.log"
    dbc.write_bytes(subprocess.run([vocfleet, "can", "dbc"], capture_output=True, check=True).stdout)
    write_log(sample, CHECKED_FRAMES)
    rows = csv.DictReader(io.StringIO(ours(vocfleet, dbc, sample, subprocess.PIPE)))
    theirs = re.findall(r"(\w+): (-?[\d.e-]+)", peer(dbc, sample, subprocess.PIPE))
    assert [(row["signal"], float(row["value"])) for row in rows] == [(name, float(value)) for name, value in theirs]

    write_log(log, FRAMES)
    ours_seconds = best_of(3, lambda: ours(vocfleet, dbc, log, subprocess.DEVNULL))
    peer_seconds = best_of(1, lambda: peer(dbc, log, subprocess.DEVNULL))
    return [Row("`can decode`, a million frames, whole process", "cantools decode", ours_seconds, peer_seconds, 20)]
