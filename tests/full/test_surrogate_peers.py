"""The surrogate and the solver against SciPy and scikit-learn, and on a real plant."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from support.ensemble import PaperEnsemble, PaperSolver
from support.program import ROOT, Program
from threadpoolctl import threadpool_limits

# The example's own function on many rows, as starting PyTorch takes seconds.
PREDICT_ROWS = """
import json, runpy, sys
example, model, rows = sys.argv[1:]
predict = runpy.run_path(example)["predict"]
print(json.dumps([predict(model, row) for row in json.loads(rows)]))
"""


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def table(text):
    return pd.read_csv(io.StringIO(text))


def rmse(predicted, actual):
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2, axis=0))


def train_rotor(vocfleet, data, model, *flags):
    records, plant = data / "simulated/rotor-records.csv", data / "simulated/plant.toml"
    summary = vocfleet.run("surrogate", "train", records, "--plant", plant, "-o", model, "--json", *flags)
    return records, plant, json.loads(summary)


def test_the_papers_solve_agrees_with_scipy(vocfleet, data, tmp_path):
    records, plant, _ = train_rotor(vocfleet, data, tmp_path / "model", "--method", "paper")
    ours = table(vocfleet.run("optimize", tmp_path / "model", records, "--plant", plant, "--method", "paper"))
    solver = PaperSolver(tmp_path / "model", plant)
    for case, setpoints in zip(pd.read_csv(records).values[:, :5], ours.values[:, :2].astype(float), strict=True):
        theirs = solver.solve(case)
        assert solver.objective(setpoints, case)[0] == pytest.approx(theirs.fun, abs=1e-5)
        assert setpoints == pytest.approx(theirs.x, abs=0.02)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_the_weights_mean_the_same_in_pytorch(vocfleet, data, tmp_path, method):
    records, _, _ = train_rotor(vocfleet, data, tmp_path / "model", "--method", method)
    ours = table(vocfleet.run("surrogate", "predict", tmp_path / "model", records))
    pytorch, example = Program(Path("pytorch-python")), ROOT / "examples/predict_in_pytorch.py"
    inputs = pd.read_csv(records).values[:, :5].tolist()
    theirs = pd.DataFrame(json.loads(pytorch.run("-c", PREDICT_ROWS, example, tmp_path / "model", json.dumps(inputs))))
    assert theirs.shape == (169, 5)
    assert np.allclose(ours[theirs.columns], theirs, rtol=0, atol=1e-7)
    assert json.loads(pytorch.run(example, tmp_path / "model", *inputs[0])) == dict(theirs.iloc[0])


def test_the_yardsticks_agree_with_scikit_learn(vocfleet, data, tmp_path):
    records, _, summary = train_rotor(vocfleet, data, tmp_path / "model", "--report", tmp_path / "report.html")
    inputs, outcomes = np.split(pd.read_csv(records).values, [5], axis=1)
    # The folds differ, so the errors agree only so far.
    x, folds = (inputs - inputs.mean(0)) / inputs.std(0), KFold(8, shuffle=True, random_state=0)
    peers = {"ridge": Ridge(), "neighbours": KNeighborsRegressor(), "forest": RandomForestRegressor(random_state=0)}
    for name, peer in peers.items():
        theirs = rmse(cross_val_predict(peer, x, outcomes[:, 1], cv=folds), outcomes[:, 1])
        assert summary["comparison"][1][name]["rmse"] == pytest.approx(theirs, rel=0.12), name


def test_next_years_gas_turbine_is_predicted_as_well_as_by_scikit_learn(vocfleet, data, tmp_path):
    folder, model = data / "uci-gas-turbine", tmp_path / "model"
    inputs, outcomes = ["TIT", "TEY", "AT", "AP", "AH"], ["NOX", "CO"]
    past, future = (pd.read_csv(folder / f"gt_{year}.csv") for year in (2011, 2012))
    vocfleet.run("surrogate", "train", folder / "gt_2011.csv", "--plant", folder / "plant.toml", "-o", model)
    predicted = table(vocfleet.run("surrogate", "predict", model, folder / "gt_2012.csv"))
    peer = PaperEnsemble(past[inputs].values, past[outcomes].values).predict(future[inputs].values)
    ours, theirs = rmse(predicted[outcomes], future[outcomes]), rmse(peer, future[outcomes])
    covered = [future[name].between(predicted[f"{name}_low"], predicted[f"{name}_high"]).mean() for name in outcomes]
    print(f"RMSE of {outcomes}: ours {ours}, scikit-learn {theirs}; intervals cover {np.round(covered, 3)}")
    assert (ours <= theirs).all()
