"""The calibration yardstick: which rows count, how sensors are broken, and the models a user would otherwise pick."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

AMBIENT = ["temp_c", "rh_pct"]
FAULTS = ["stuck", "dead", "drift", "gain", "spikes", "mixed"]


def split(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Of the rows with a reference and seven sensors or more, the first half trains and the second tests."""
    table = pd.read_csv(path).dropna(subset=["ref"]).reset_index(drop=True)
    array = [c for c in table if c.startswith("s_")]
    table = table[table[array].notna().sum(axis=1) >= 7].reset_index(drop=True)
    half = len(table) // 2
    return table[:half], table[half:].reset_index(drop=True), array


def broken(test: pd.DataFrame, array: list[str], fault: str, seed: int) -> pd.DataFrame:
    """Three of the ten sensors fail, each from its own moment in the first third."""
    rng, test = np.random.default_rng(seed), test.copy()
    for k, column in enumerate(rng.choice(array, 3, replace=False)):
        values = test[column].to_numpy(copy=True)
        spread, start = np.nanstd(values), rng.integers(1, len(values) // 3)
        tail = values[start:]
        kind = ["stuck", "drift", "spikes"][k] if fault == "mixed" else fault
        if kind == "stuck":
            tail[:] = np.nanquantile(values, rng.uniform(0.05, 0.99))
        elif kind == "dead":
            tail[:] = 0
        elif kind == "drift":
            tail += np.linspace(0, 5 * spread, len(tail))
        elif kind == "gain":
            tail *= 0.4
        else:
            tail += (rng.random(len(tail)) < 0.1) * rng.normal(0, 10 * spread, len(tail))
        test[column] = values
    return test


def rmse(estimate: ArrayLike, reference: ArrayLike) -> float:
    return float(np.sqrt(np.mean((np.asarray(estimate) - np.asarray(reference)) ** 2)))


def peers(train: pd.DataFrame, array: list[str]) -> dict[str, Callable[[pd.DataFrame], np.ndarray]]:
    """name -> predict(table). Empty cells take the row's mean standardised reading, so gaps do not handicap a peer."""
    mean, sd = train[array].mean(), train[array].std()

    def inputs(table: pd.DataFrame) -> np.ndarray:
        z = (table[array] - mean) / sd
        return np.c_[z.T.fillna(z.mean(axis=1)).T, table[AMBIENT]]

    models = {
        "ridge": RidgeCV(np.logspace(-2, 3, 6)),
        "forest": RandomForestRegressor(60, min_samples_leaf=3, random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
        "dnn": MLPRegressor(hidden_layer_sizes=(128, 128, 64), max_iter=40, random_state=0),
    }
    centre, scale = train.ref.mean(), train.ref.std()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = {
            name: make_pipeline(SimpleImputer(), StandardScaler(), model).fit(
                inputs(train), (train.ref - centre) / scale
            )
            for name, model in models.items()
        }

    def predictor(model: Pipeline) -> Callable[[pd.DataFrame], np.ndarray]:
        return lambda table: model.predict(inputs(table)) * scale + centre

    return {name: predictor(model) for name, model in fitted.items()}


def faulty_sets(test: pd.DataFrame, array: list[str]) -> list[pd.DataFrame]:
    return [broken(test, array, fault, seed) for seed, fault in enumerate(FAULTS)]


def peer_errors(path: Path) -> dict[str, dict[str, float]]:
    train, test, array = split(path)
    return {
        name: {
            "clean": rmse(predict(test), test.ref),
            "faults": float(np.mean([rmse(predict(t), t.ref) for t in faulty_sets(test, array)])),
        }
        for name, predict in peers(train, array).items()
    }
