"""Questions that were put to a release, and whether another program's answers are the same."""

import math
from dataclasses import dataclass, field
from typing import Any

from support.program import Program
from support.released.client import ReleasedClient
from support.released.departures import comparable
from support.stack import rows

#: Matrix products choose their instructions by processor, so what is computed anew may differ in its last digits.
TOLERANCE = 1e-6


@dataclass
class Question:
    """Either a command's arguments, or a method and its request."""

    command: list[str] = field(default_factory=list)
    method: str = ""
    request: dict[str, Any] = field(default_factory=dict)
    #: The answer is computed anew, so a command's is read as CSV and numbers are held to the tolerance.
    computed: bool = False
    #: Columns and fields that depend on when the question is asked.
    ignored: list[str] = field(default_factory=list)
    answer: Any = None

    def __str__(self) -> str:
        return " ".join(self.command) or f"{self.method} {self.request}"

    def ask(self, program: Program, client: ReleasedClient | None = None) -> Any:
        if self.method:
            assert client
            return without(self.ignored, client.call(self.method, **self.request))
        printed = program.run(*self.command)
        if self.computed:
            return without(self.ignored, rows(printed))
        return printed.splitlines(keepends=True)

    def difference(self, answer: Any) -> str | None:
        """Where `answer` first departs from the release's."""
        if self.computed:
            found = difference(comparable(str(self), self.answer), comparable(str(self), answer), TOLERANCE)
        else:
            found = difference(self.answer, answer, 0)
        return f"{self}: {found}" if found else None


def without(ignored: list[str], value: Any) -> Any:
    if isinstance(value, list):
        return [without(ignored, item) for item in value]
    if isinstance(value, dict):
        return {key: without(ignored, item) for key, item in value.items() if key not in ignored}
    return value


def difference(released: Any, current: Any, tolerance: float) -> str | None:
    if released == current:
        return None
    if isinstance(released, list) and isinstance(current, list):
        released = dict(enumerate(released))
        current = dict(enumerate(current))
    if isinstance(released, dict) and isinstance(current, dict):
        for key in released | current:
            if found := difference(released.get(key), current.get(key), tolerance):
                return f"[{key}]{found}"
        return None
    if tolerance and are_close(released, current, tolerance):
        return None
    return f" was {released!r}, and is {current!r}"


def are_close(released: Any, current: Any, tolerance: float) -> bool:
    try:
        return math.isclose(float(released), float(current), rel_tol=tolerance, abs_tol=tolerance)
    except (TypeError, ValueError):
        return False
