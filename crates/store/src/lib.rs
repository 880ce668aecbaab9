//! The database of record: SQLite or PostgreSQL.
