"""The last release's own gateway works with the current centre."""

import shutil
from pathlib import Path

import pytest
import test_plc
from support.gateway import SITE, counter_log, stored
from support.program import Program, eventually

# This uses the calls that recording does not: a site's status, and claiming and reporting advice.
plc = test_plc.plc
test_it_closes_the_loop = test_plc.test_the_loop_closes_through_the_real_centre


@pytest.fixture
def gateway():
    """In place of the current one, for every `box` in this file."""
    path = shutil.which("released-vocfleet-gateway")
    assert path, "no released-vocfleet-gateway on PATH; run make tools"
    return Program(Path(path))


def test_it_enrols_sends_and_rotates_its_token(centre, box):
    centre.apply(SITE)
    box.enrol_counter(centre)
    box.send(counter_log(range(300)))
    box.cli.run("rotate-tokens")
    box.send(counter_log(range(300, 400)))
    eventually(lambda: len(stored(centre)) >= 400)
    assert stored(centre) == list(range(400))
