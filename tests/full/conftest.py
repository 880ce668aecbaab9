"""Fixtures for the tests that need real servers, peers or data sets. `make test-full` installs those."""

import os
from pathlib import Path

import pytest
from support.program import ROOT, Program


@pytest.fixture(scope="session")
def vocfleet() -> Program:
    return Program(Path(os.environ.get("VOCFLEET_BIN", ROOT / "target/debug/vocfleet")).resolve())


@pytest.fixture(scope="session")
def data() -> Path:
    path = Path(os.environ.get("VOCFLEET_TEST_DATA", ROOT.parent / "shared/data")).resolve()
    assert path.is_dir(), f"no data sets in {path}; set VOCFLEET_TEST_DATA"
    return path
