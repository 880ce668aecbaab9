"""SQL on a centre's database, whichever kind it is."""

import sqlite3
from contextlib import closing
from pathlib import Path

from support.servers import Postgres


class SqliteFile:
    def __init__(self, data: Path) -> None:
        self.path = data / "vocfleet.db"

    def sql(self, statement: str) -> list[list[str]]:
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return [[str(cell) for cell in row] for row in connection.execute(statement)]

    def tables(self) -> list[str]:
        return [name for (name,) in self.sql("SELECT name FROM sqlite_schema WHERE type = 'table'")]


class PostgresDatabase:
    def __init__(self, postgres: Postgres, dump: Path) -> None:
        """A new database, loaded from the dump."""
        self.postgres = postgres
        self.url = postgres.new_database()
        postgres.tool("psql", self.url, "-Xq", "-v", "ON_ERROR_STOP=1", "--single-transaction", "-f", dump)

    def sql(self, statement: str) -> list[list[str]]:
        return self.postgres.sql(self.url, statement)

    def tables(self) -> list[str]:
        """Without partitions, which follow their table."""
        query = """SELECT relname FROM pg_class
                   WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition"""
        return [name for (name,) in self.sql(query)]
