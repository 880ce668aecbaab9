"""A centre that a release left in mid-work, opened by another program."""

import re
from pathlib import Path
from typing import Any

from support.centre import Centre, Distributed, Whole
from support.mailbox import Receiver, Webhook
from support.program import Program
from support.released import unpack
from support.released.client import ReleasedClient
from support.released.database import PostgresDatabase, SqliteFile
from support.released.questions import Question
from support.servers import Postgres, Redis

KINDS = ["sqlite", "postgres"]
DUMP = "dump.sql"

KEPT = "scans readings verdicts advice minute_averages hour_averages day_averages".split()
KEPT += "records audit filter_hours plant_records savings".split()
#: The fixtures grow older every day, so retention is set to its longest.
SETTINGS = {f"VOCFLEET_KEEP_{what.upper()}_DAYS": "36500" for what in KEPT}
#: Past alarms are then sent without waiting for the backlog to end.
SETTINGS["VOCFLEET_DIGEST_SECONDS"] = "1"


class ReleasedCentre:
    centre: Centre | None = None
    redis: Redis | None = None

    def __init__(self, release: Path, kind: str, directory: Path, postgres: Postgres) -> None:
        """Restores the database. Nothing runs on it until `start`."""
        self.release = release
        self.directory = directory
        self.record = unpack(release / f"{kind}.tar.xz", directory)
        self.database: SqliteFile | PostgresDatabase
        if kind == "sqlite":
            self.database = SqliteFile(directory / "data")
        else:
            self.database = PostgresDatabase(postgres, directory / DUMP)
        # The recipient's port may be anybody's by now.
        self.webhook = Receiver(Webhook)
        self.database.sql(f"UPDATE recipients SET address = 'http://{self.webhook.address}/'")

    def start(self, vocfleet: Program) -> None:
        vocfleet = vocfleet.with_env(**SETTINGS)
        if isinstance(self.database, SqliteFile):
            self.centre = Whole(vocfleet, self.directory)
        else:
            self.redis = Redis()
            self.centre = Distributed(
                vocfleet,
                self.directory,
                self.database.postgres,
                self.redis,
                database_url=self.database.url,
                token=self.record["admin_token"],
            )
        self.url = self.centre.url
        self.cli = self.centre.cli
        self.admin = self.client(self.centre.token)

    def close(self) -> None:
        try:
            if self.centre:
                self.centre.stop()
        finally:
            self.webhook.close()
            if self.redis:
                self.redis.stop()

    def client(self, token: str) -> ReleasedClient:
        return ReleasedClient(self.release, self.url, token)

    def questions(self, phase: str) -> list[Question]:
        return [Question(**question) for question in self.record[phase]]

    def ask(self, question: Question) -> Any:
        return question.ask(self.cli, self.admin)

    def callers(self) -> dict[str, Any]:
        """Whom the centre takes each old token for."""
        tokens = self.record["tokens"]
        return {holder: self.client(secret).call("AccessService.GetCaller") for holder, secret in tokens.items()}

    def go_on(self) -> None:
        """Makes the calls that follow the upgrade, each with its holder's old token."""
        for call in self.record["next_calls"]:
            self.client(self.record["tokens"][call["holder"]]).call(call["method"], **call["request"])

    def complaints(self) -> list[str]:
        """The warnings and errors in the logs, among which is any stage that went back to its checkpoint."""
        lines = [line for log in self.directory.glob("*.log") for line in log.read_text().splitlines()]
        return [line for line in lines if re.search(r"\b(WARN|ERROR|panicked)\b", line)]
