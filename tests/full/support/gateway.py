"""A gateway's box: its folder, and the process that runs in it."""

import csv
import io
import os
import subprocess
from pathlib import Path

from support.centre import Centre
from support.program import Program

SITE = 'id = "north"\n[[gateway]]\nid = "box"\n'
COUNTER_DBC = 'BO_ 1 Counter: 4 N\n SG_ n : 0|32@1+ (1,0) [0|0] "" N\n'


def counter_log(numbers: range, seconds: int = 2) -> str:
    """A scan for each number, which is its one value."""
    return "".join(
        f"({1_700_000_000 + seconds * n}.000000) can0 001#{n.to_bytes(4, 'little').hex()}\n" for n in numbers
    )


def stored(centre: Centre) -> list[int]:
    """The counter in each of the centre's scans, in the order stored."""
    return [int(scan.values[0]) for run in centre.client().records("Scans", "north") for scan in run.scans]


class Box:
    def __init__(self, gateway: Program, folder: Path) -> None:
        self.folder, self.config = folder, folder / "gateway.toml"
        self.cli = gateway.with_env(VOCFLEET_GATEWAY_CONFIG=str(self.config))
        self.process: subprocess.Popen[str] | None = None
        folder.mkdir(exist_ok=True)

    def enrol(self, centre: Centre, *flags: object) -> None:
        self.cli.with_env(VOCFLEET_URL=centre.url, VOCFLEET_TOKEN=centre.token).run("enrol", *flags)

    def enrol_counter(self, centre: Centre) -> None:
        installers_copy = self.folder.parent / "counter.dbc"
        installers_copy.write_text(COUNTER_DBC)
        self.enrol(centre, "--dbc", installers_copy)
        installers_copy.unlink()

    def add_settings(self, text: str) -> None:
        with self.config.open("a") as config:
            config.write("\n" + text)

    def start(self, *flags: object) -> None:
        with (self.folder / "gateway.log").open("w") as errors:
            command, env = [str(self.cli.path), "run", *map(str, flags)], os.environ | self.cli.env
            self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stderr=errors, text=True)

    def start_on(self, log: str) -> None:
        (self.folder / "bus.log").write_text(log)
        self.start("--log", self.folder / "bus.log")

    def send(self, log: str) -> None:
        """Runs until every centre has the log, and all else in the spool."""
        self.start_on(log)
        self.wait()

    def wait(self) -> None:
        assert self.process
        assert self.process.wait(timeout=600) == 0, self.messages()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def messages(self) -> str:
        return (self.folder / "gateway.log").read_text()

    def dump(self) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.cli.run("dump"))))

    def spooled(self) -> list[int]:
        return [int(float(row["value"])) for row in self.dump()]
