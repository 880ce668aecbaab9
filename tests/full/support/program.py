"""The built program, run as users run it."""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
T = TypeVar("T")


@dataclass(frozen=True)
class Program:
    path: Path
    env: dict[str, str] = field(default_factory=dict)

    def with_env(self, **env: str) -> "Program":
        return Program(self.path, self.env | env)

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(self.path), *map(str, arguments)]
        return subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True, timeout=1800)

    def run(self, *arguments: object) -> str:
        """Standard output of a run that must succeed."""
        result = self.attempt(*arguments)
        assert result.returncode == 0, f"{arguments}: {result.stderr}"
        return result.stdout


def eventually(check: Callable[[], T | None], seconds: float = 90) -> T:
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.2)
    return result
