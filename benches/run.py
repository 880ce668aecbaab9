"""Times vocfleet beside its peers, and prints the table of docs/speed.md. Arguments name the benchmarks to run."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

from harness import Row

HERE = Path(__file__).resolve().parent
# Benchmarks of the services start them as the full tests do.
sys.path.insert(0, str(HERE.parent / "tests/full"))


def duration(seconds: float) -> str:
    unit, scale = next(
        (unit, scale) for unit, scale in [("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)] if seconds * scale >= 1
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def line(row: Row) -> str:
    ratio = f"{float(f'{row.ratio:.3g}'):g}" + ("" if row.ratio >= row.target else " (missed)")
    cells = [row.work, row.peer, duration(row.ours_seconds), duration(row.peer_seconds), ratio, f"{row.target:g}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    vocfleet = Path(os.environ["VOCFLEET_BIN"]).resolve()
    names = sys.argv[1:] or sorted(path.stem for path in HERE.glob("*.py") if "\ndef run(" in path.read_text())
    print("| Work | Peer | vocfleet | The peer | Times faster | Target |\n|---|---|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            for row in importlib.import_module(name).run(vocfleet, Path(work)):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
