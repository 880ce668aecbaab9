"""Fixtures for the tests that need real servers, peers or data sets. `make test-full` installs those."""

import os
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.api import generated
from support.centre import Centre, Distributed, Whole
from support.gateway import Box
from support.program import ROOT, Program
from support.servers import Postgres, Redis


@pytest.fixture(scope="session")
def vocfleet() -> Program:
    return Program(Path(os.environ.get("VOCFLEET_BIN", ROOT / "target/debug/vocfleet")).resolve())


@pytest.fixture(scope="session")
def data() -> Path:
    path = Path(os.environ.get("VOCFLEET_TEST_DATA", ROOT.parent / "shared/data")).resolve()
    assert path.is_dir(), f"no data sets in {path}; set VOCFLEET_TEST_DATA"
    return path


@pytest.fixture(scope="session")
def pb() -> SimpleNamespace:
    return generated()


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def redis() -> Iterator[Redis]:
    server = Redis()
    yield server
    server.stop()


@pytest.fixture
def whole(vocfleet: Program, tmp_path: Path) -> Iterator[Whole]:
    centre = Whole(vocfleet, tmp_path / "centre")
    yield centre
    centre.stop()


@pytest.fixture
def distributed(vocfleet: Program, tmp_path: Path, postgres: Postgres, redis: Redis) -> Iterator[Distributed]:
    centre = Distributed(vocfleet, tmp_path / "centre", postgres, redis)
    yield centre
    centre.stop()


@pytest.fixture(params=["whole", "distributed"])
def centre(request: pytest.FixtureRequest) -> Centre:
    """Runs the test against each size."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def gateway(vocfleet: Program) -> Program:
    """The gateway's own binary."""
    path = vocfleet.path.with_name("vocfleet-gateway")
    assert path.is_file(), f"no {path}; run cargo build --workspace"
    return Program(path)


@pytest.fixture
def box(gateway: Program, tmp_path: Path) -> Iterator[Box]:
    box = Box(gateway, tmp_path / "box")
    yield box
    box.kill()
