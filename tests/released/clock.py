"""The fixtures' times. They lie in the past, so every test opens a centre that has stood still for long."""

import time
from datetime import UTC, datetime
from pathlib import Path

from support.program import Program

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

REPORTED_MONTH = "2026-05"
#: The history runs past the end of the reported month, and ends within an hour.
HISTORY_END = int(datetime(2026, 6, 1, 2, 20, tzinfo=UTC).timestamp())


def stamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def with_clock(program: Program, seconds: int) -> Program:
    """The program with a clock that shows this time now, and runs on from there."""
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert libraries, "install Debian's libfaketime"
    offset = seconds - int(time.time())
    return program.with_env(LD_PRELOAD=str(libraries[0]), FAKETIME=f"{offset:+}", FAKETIME_DONT_FAKE_MONOTONIC="1")
