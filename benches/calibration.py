"""ANFIS training and one calibrated scan against anfis-toolbox, and how training time grows. The data is simulated."""

import subprocess
import time
from pathlib import Path

import numpy as np
from anfis_toolbox import ANFISRegressor
from harness import Row, best_of

ROWS = 7000
#: Inputs, epochs and the target.
GRIDS = [(4, 10, 20), (8, 2, 10)]


def ours(vocfleet: Path, *arguments: object) -> list[float]:
    """The figures of the fastest of three runs."""
    command = [str(vocfleet.parent / "examples" / "calibration_speed"), *map(str, arguments)]
    outputs = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(3)]
    return min([float(figure) for figure in output.split()] for output in outputs)


def run(vocfleet: Path, work: Path) -> list[Row]:
    rng, rows = np.random.default_rng(1), []
    for inputs, epochs, target in GRIDS:
        x = rng.random((ROWS, inputs))
        y = np.sin(3 * x[:, 0]) * x[:, 1] + np.sqrt(x[:, 2:].mean(axis=1)) + rng.normal(0, 0.02, ROWS)
        np.c_[x, y].astype("<f8").tofile(work / "rows")
        seconds, rmse = ours(vocfleet, "anfis", work / "rows", inputs, epochs)
        peer, start = ANFISRegressor(n_mfs=2, mf_type="bell", optimizer="hybrid", epochs=epochs), time.perf_counter()
        peer.fit(x, y)
        peer_seconds, peer_rmse = time.perf_counter() - start, np.sqrt(np.mean((peer.predict(x) - y) ** 2))
        assert rmse <= 1.02 * peer_rmse, (rmse, peer_rmse)
        work_done = f"ANFIS hybrid training, {inputs} inputs, {2**inputs} rules, {epochs} epochs, 7,000 rows"
        rows.append(Row(work_done, "anfis-toolbox", seconds, peer_seconds, target))

    training, scan, rmse = ours(vocfleet, "auto", 44_000)
    assert rmse < 1
    peer_scan = best_of(200, lambda: peer.predict(x[:1]))
    peer_name = "anfis-toolbox's predict on one row of 8 sensors"
    rows.append(Row("Calibrating one scan of 24 sensors, outlier layers included", peer_name, scan, peer_scan, 50))
    rows.append(Row("Training `auto` on 44,000 rows of 24 sensors", "a budget of 5 s", training, 5.0, 1))
    tenfold = ours(vocfleet, "auto", 440_000)[0]
    rows.append(Row("The same on 440,000 rows", "twelve times the above", tenfold, 12 * training, 1))
    return rows
