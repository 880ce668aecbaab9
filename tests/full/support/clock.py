"""A wall clock that a test sets, so that a centre lives through weeks in minutes."""

import time
from pathlib import Path

from support.program import Program

#: How long a process keeps the setting before it reads the file again.
CACHE_SECONDS = 1


class Clock:
    def __init__(self, path: Path, seconds: float) -> None:
        self.path = path
        self.write(seconds)

    def attach(self, program: Program) -> Program:
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        return program.with_env(
            LD_PRELOAD=str(library),
            FAKETIME_TIMESTAMP_FILE=str(self.path),
            FAKETIME_CACHE_DURATION=str(CACHE_SECONDS),
            FAKETIME_DONT_FAKE_MONOTONIC="1",
            FAKETIME_FORCE_MONOTONIC_FIX="0",
        )

    def write(self, seconds: float) -> None:
        new = self.path.with_suffix(".new")
        new.write_text(f"{round(seconds - time.time()):+d}\n")
        new.replace(self.path)

    def set(self, seconds: float) -> None:
        """It runs on from there. Returns once every process has the new time."""
        self.write(seconds)
        time.sleep(2 * CACHE_SECONDS + 0.1)
