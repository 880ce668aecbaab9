"""A surrogate model in NumPy, and the rotor paper's method in scikit-learn and SciPy."""

import json
import tomllib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor

Array = NDArray[np.float64]


class Ensemble:
    """Reads a model of the paper's method with the safetensors library alone."""

    def __init__(self, path: Path) -> None:
        with safe_open(path, "numpy") as file:
            card = json.loads(file.metadata()["vocfleet"])["model"]["card"]
            self.weights = {name: file.get_tensor(name).astype(float) for name in file.keys()}
        self.inputs, self.setpoints = card["shape"]["inputs"], card["setpoints"]
        self.mean, self.deviation = (np.array([s[key] for s in card["scales"]]) for key in ("mean", "deviation"))

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The outcomes of one row, and their derivatives by the setpoints."""
        weights, n = self.weights, self.inputs
        x = (inputs - self.mean[:n]) / self.deviation[:n]
        units = np.tanh(weights["hidden.weight"] @ x + weights["hidden.bias"])
        outputs = (weights["output.weight"] @ units[..., None])[..., 0] + weights["output.bias"]
        slopes = weights["output.weight"] @ ((1 - units**2)[..., None] * weights["hidden.weight"])
        slopes = slopes.mean(0) * self.deviation[n:, None] / self.deviation[:n]
        return self.mean[n:] + self.deviation[n:] * outputs.mean(0), slopes[:, : self.setpoints]


class PaperSolver:
    def __init__(self, model: Path, plant: Path) -> None:
        self.ensemble, tables = Ensemble(model), tomllib.loads(plant.read_text())

        def column(table: str, key: str, default: float) -> Array:
            return np.array([entry.get(key, default) for entry in tables[table]])

        self.cost, self.penalty = column("outcome", "cost", 0), column("outcome", "penalty", 10)
        self.least, self.most = column("outcome", "at_least", -np.inf), column("outcome", "at_most", np.inf)
        self.move = column("setpoint", "move_penalty", 0)
        self.bounds = [(entry["min"], entry["max"]) for entry in tables["setpoint"]]

    def objective(self, setpoints: Array, case: Array) -> tuple[float, Array]:
        """J and its gradient."""
        outcomes, slopes = self.ensemble.predict(np.concatenate([setpoints, case[len(setpoints) :]]))
        past, change = outcomes - outcomes.clip(self.least, self.most), setpoints - case[: len(setpoints)]
        value = self.cost @ outcomes + self.penalty @ past**2 + self.move @ change**2
        return value, (self.cost + 2 * self.penalty * past) @ slopes + 2 * self.move * change

    def solve(self, case: Array) -> Any:
        start = case[: len(self.bounds)]
        return minimize(self.objective, start, args=(case,), jac=True, method="L-BFGS-B", bounds=self.bounds)


class PaperEnsemble:
    def __init__(self, inputs: Array, outcomes: Array, seed: int = 0) -> None:
        self.x, self.y = (inputs.mean(0), inputs.std(0)), (outcomes.mean(0), outcomes.std(0))
        x, y = (inputs - self.x[0]) / self.x[1], (outcomes - self.y[0]) / self.y[1]
        self.members = []
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            for fold, (seen, _) in enumerate(KFold(10, shuffle=True, random_state=seed).split(x)):
                member = MLPRegressor(
                    hidden_layer_sizes=(10,), activation="tanh", solver="lbfgs", random_state=10 * seed + fold
                )
                self.members.append(member.fit(x[seen], y[seen]))

    def predict(self, inputs: Array) -> Array:
        x = (inputs - self.x[0]) / self.x[1]
        return self.y[0] + self.y[1] * np.mean([member.predict(x) for member in self.members], 0)
