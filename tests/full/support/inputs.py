"""Simulated input for every file command, of any size."""

from pathlib import Path

import numpy as np
import pandas as pd

from support.fleet import fleet
from support.program import ROOT, Program

START = 1_780_272_000
SENSORS = [f"pid_{module}" for module in range(1, 9)]


def times(rows: int, step_seconds: float) -> pd.Index:
    return pd.to_datetime(START + np.arange(rows) * step_seconds, unit="s").strftime("%Y-%m-%dT%H:%M:%SZ")


def array(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    gas = 30 + 20 * np.sin(np.arange(rows) / 700) * np.sin(np.arange(rows) / 93)
    sensors = {name: 100 + rng.uniform(4, 6) * gas + rng.normal(0, 3, rows) for name in SENSORS}
    return pd.DataFrame({"time": times(rows, 10), "ref": gas + rng.normal(0, 0.3, rows), **sensors})


def campaign(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Always forty days: more rows lie closer together."""
    days = np.arange(rows) * 40 / rows
    running = (days % 1 > 0.3) & (days % 1 < 0.75)
    inlet = running * rng.gamma(9, 12, rows)
    outlet = inlet * (0.03 + 0.9 / (1 + np.exp(-(days - rng.uniform(28, 32)) / 3)))
    columns = {"inlet": inlet, "outlet": outlet, "running": running.astype(int)}
    return pd.DataFrame({"time": times(rows, 40 * 86_400 / rows), **columns})


def records(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    ranges = {"rotor_speed": (2, 4.4), "fan_speed": (30, 55), "inlet_voc": (30, 90)}
    ranges |= {"outside_temp": (10, 30), "outside_humidity": (25, 75)}
    table = pd.DataFrame({name: rng.uniform(*bounds, rows) for name, bounds in ranges.items()})
    rotor, fan, voc = table.rotor_speed, table.fan_speed, table.inlet_voc
    outcomes = {"energy": 0.01 * fan**2 + rotor, "reduction_rate": 91 + 0.12 * fan - (rotor - 3) ** 2}
    outcomes |= {"exhaust_voc": voc * 2 / fan, "preheat_temp": 170 + 0.4 * voc, "temp_difference": 1 + rotor / 2}
    return table.assign(**{name: value + rng.normal(0, 0.05, rows) for name, value in outcomes.items()})


def file_commands(vocfleet: Program, directory: Path, scale: int) -> dict[str, list[str]]:
    """Writes the inputs, and gives each command's arguments, in an order in which they can run in `directory`."""
    rng = np.random.default_rng(1)
    directory.mkdir(parents=True)
    tables = {"array": array(44_000 * scale, rng), "records": records(1_000 * scale, rng)}
    tables |= {"cases": records(5_000 * scale, rng)} | {f"campaign-{n}": campaign(28_800 * scale, rng) for n in (1, 2)}
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False, float_format="%.3f")
    (directory / "plant.toml").write_text((ROOT / "crates/simulator/src/rotor.toml").read_text())
    (directory / "bus.dbc").write_text(vocfleet.run("can", "dbc"))
    (directory / "bus.log").write_text(fleet(vocfleet).run("log", 0, START, 2, 20_000 * scale))
    commands = {
        "can decode": "bus.log --dbc bus.dbc",
        "calibration train": f"array.csv --reference ref --array pid={','.join(SENSORS)} -o calibration.model",
        "calibration apply": "calibration.model array.csv",
        "filter train": "campaign-1.csv campaign-2.csv --target 70 -o filter.model",
        "filter assess": "filter.model campaign-1.csv",
        "surrogate train": "records.csv --plant plant.toml -o surrogate.model",
        "surrogate predict": "surrogate.model cases.csv",
        "optimize": "surrogate.model cases.csv --plant plant.toml",
    }
    return {name: f"{name} {arguments}".split() for name, arguments in commands.items()}
