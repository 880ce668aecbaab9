"""Where the fixtures of each release are. tests/released/write.py makes them."""

import json
import tarfile
from pathlib import Path
from typing import Any

from support.program import ROOT

DIRECTORY = ROOT / "tests/released"
#: A directory for each release, named after its commit.
RELEASES = sorted(path.parent for path in DIRECTORY.glob("*/api.binpb"))
LATEST = DIRECTORY / (DIRECTORY / "latest").read_text().strip()
#: In each fixture: what the release was asked, and what it answered.
RECORD = "record.json"


def unpack(archive: Path, directory: Path) -> Any:
    """Gives the fixture's record."""
    with tarfile.open(archive) as fixture:
        fixture.extractall(directory)
    return json.loads((directory / RECORD).read_text())
