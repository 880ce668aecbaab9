"""The paper's ensemble against scikit-learn, and its solve against SciPy, in process and over gRPC."""

import io
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pandas as pd
from harness import Row, best_of
from support.api import generated
from support.centre import Whole
from support.ensemble import Array, PaperEnsemble, PaperSolver
from support.program import ROOT, Program

PLANT = ROOT / "crates/simulator/src/rotor.toml"


def output(*command: object) -> str:
    env = os.environ | {"LD_LIBRARY_PATH": os.environ["LIBTORCH"] + "/lib"}
    return subprocess.run(list(map(str, command)), env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def run(vocfleet: Path, work: Path) -> list[Row]:
    examples = vocfleet.parent / "examples"
    trials = pd.read_csv(io.StringIO(output(examples / "rotor_trials", 32_000)))
    trials[-2000:].to_csv(work / "test.csv", index=False)
    cases = trials.iloc[-200:, :5].assign(rotor_speed=3.0, fan_speed=40.0)
    cases.to_csv(work / "cases.csv", index=False)
    rows = [*training(vocfleet, work, trials, 30_000, 3), *training(vocfleet, work, trials, 169, 10)]
    program = Program(vocfleet)
    for method in ["paper", "auto"]:
        program.run("surrogate", "train", work / "169.csv", "--plant", PLANT, "--method", method, "-o", work / method)
    return [*rows, *solving(program, work, cases.values), *serving(program, work, list(cases.columns))]


def training(vocfleet: Path, work: Path, trials: pd.DataFrame, count: int, target: float) -> Iterator[Row]:
    records, test, runs = work / f"{count}.csv", trials.values[-2000:], 5 if count < 1000 else 1
    trials[:count].to_csv(records, index=False)
    peers: list[PaperEnsemble] = []
    seconds = best_of(runs, lambda: peers.append(PaperEnsemble(trials.values[:count, :5], trials.values[:count, 5:])))

    def error(predicted: Array) -> float:
        return float(np.mean((predicted - test[:, 5:]) ** 2 / test[:, 5:].var(0)) ** 0.5)

    examples = vocfleet.parent / "examples"
    for trainer in ["native", "torch"]:
        ours = float(output(examples / "time_setpoints", PLANT, records, trainer, runs, work / "timed"))
        predicted = pd.read_csv(
            io.StringIO(output(vocfleet, "surrogate", "predict", work / "timed", work / "test.csv"))
        )
        assert error(predicted[trials.columns[5:]].values) <= 1.03 * error(peers[0].predict(test[:, :5]))
        aim = 0 if (trainer, count) == ("torch", 169) else target
        yield Row(f"The paper's ensemble on {count:,} rows, {trainer} trainer", "scikit-learn", ours, seconds, aim)


def solving(program: Program, work: Path, cases: Array) -> Iterator[Row]:
    solver = PaperSolver(work / "paper", PLANT)
    printed = program.run("optimize", work / "paper", work / "cases.csv", "--plant", PLANT, "--method", "paper")
    for case, found in zip(cases, pd.read_csv(io.StringIO(printed)).values[:, :2].astype(float), strict=True):
        assert solver.objective(found, case)[0] <= solver.solve(case).fun + 1e-4
    peer = best_of(3, lambda: [solver.solve(case) for case in cases]) / len(cases)
    for method, name, target in [("paper", "The paper's solve", 15), ("auto", "The `auto` solve", 1)]:
        timer = program.path.parent / "examples/time_setpoints"
        ours = float(output(timer, PLANT, work / "cases.csv", method, 5, work / method)) / len(cases)
        yield Row(name, "SciPy with NumPy gradients", ours, peer, target)


def serving(program: Program, work: Path, names: list[str]) -> Iterator[Row]:
    pb, solver = generated(), PaperSolver(work / "paper", PLANT)

    class Optimizer(pb.OptimizerServiceServicer):  # type: ignore[name-defined]
        def Optimize(self, request: Any, context: object) -> Any:
            found = solver.solve(np.array([request.state[name] for name in names])).x
            return pb.OptimizeResponse(advice={"setpoints": dict(zip(names, found, strict=False))})

    server = grpc.server(ThreadPoolExecutor(2))
    pb.add_OptimizerServiceServicer_to_server(Optimizer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    clients = partial(output, program.path.parent / "examples/time_optimize")
    peer = float(clients(f"http://127.0.0.1:{port}", "none", "north", "paper", work / "cases.csv"))
    server.stop(None).wait()

    centre = Whole(program, work / "centre")
    try:
        centre.apply('id = "north"\n[[plant]]\nid = "rotor"\n' + PLANT.read_text().replace("[[", "[[plant."))
        for method, target in [("paper", 10), ("auto", 1)]:
            centre.cli.run("model", "upload", work / method, "--site", "north", "--activate")
            ours = float(clients(centre.url, centre.token, "north", method, work / "cases.csv"))
            yield Row(f"`Optimize` over gRPC, 16 clients, `{method}`", "grpcio around SciPy", ours, peer, target)
    finally:
        centre.stop()
