"""Has a release write the fixtures that later ones must open. Usage: write.py DIRECTORY_OF_ITS_PROGRAMS

The release is the commit in the file `latest`. See docs/testing.md.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from centres import record_answers, write_postgres, write_sqlite
from files import write_files
from spool import write_spool
from support.program import Program
from support.released import DIRECTORY, LATEST, RECORD
from support.released.centre import ReleasedCentre
from support.servers import Postgres


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uname = ""
    entry.gname = ""
    return entry


def pack(directory: Path, record: dict[str, Any]) -> None:
    (directory / RECORD).write_text(json.dumps(record, indent=1))
    with tarfile.open(LATEST / f"{directory.name}.tar.xz", "w:xz") as archive:
        archive.add(directory, ".", filter=anonymous)


def write_descriptors(source: Path) -> None:
    subprocess.run([DIRECTORY / "source.sh", source], check=True)
    subprocess.run(["buf", "build", source / "proto", "--exclude-source-info", "-o", LATEST / "api.binpb"], check=True)


def pack_with_answers(vocfleet: Program, directory: Path, record: dict[str, Any], postgres: Postgres) -> None:
    """The answers come from a copy, opened just as the tests open it."""
    pack(directory, record)
    copy = ReleasedCentre(LATEST, directory.name, directory.with_suffix(".opened"), postgres)
    pack(directory, record | record_answers(copy, vocfleet))


def main(programs: Path, scratch: Path) -> None:
    vocfleet = Program(programs / "vocfleet")
    LATEST.mkdir(exist_ok=True)
    write_descriptors(scratch / "source")
    files = scratch / "files"
    pack(files, write_files(vocfleet, files))
    spool = scratch / "spool"
    pack(spool, write_spool(vocfleet, Program(programs / "vocfleet-gateway"), spool))
    postgres = Postgres()
    try:
        directory = scratch / "sqlite"
        pack_with_answers(vocfleet, directory, write_sqlite(vocfleet, LATEST, files, directory), postgres)
        directory = scratch / "postgres"
        pack_with_answers(vocfleet, directory, write_postgres(vocfleet, LATEST, files, directory, postgres), postgres)
    finally:
        postgres.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))
