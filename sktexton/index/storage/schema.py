"""The tables. docs/index-format.md describes them; a change here needs a new version."""

import sqlite3
from collections.abc import Iterable

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"sktx")
STATEMENTS = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    """CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB,
    area INTEGER,
    is_stale INTEGER NOT NULL
)""",
    "CREATE INDEX images_by_digest ON images (digest)",
    """CREATE TABLE files (
    name BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    identity INTEGER NOT NULL,
    image INTEGER,
    state INTEGER NOT NULL,
    remark TEXT,
    reader TEXT,
    gone_at INTEGER
) WITHOUT ROWID""",
    "CREATE INDEX files_by_image ON files (image, state)",
    "CREATE TABLE attributes (name BLOB PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE descriptors (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    """CREATE TABLE descriptions (
    descriptor INTEGER NOT NULL,
    image INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (descriptor, image)
)""",
    """CREATE TABLE features (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    image INTEGER NOT NULL,
    version TEXT NOT NULL,
    crc INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    data BLOB NOT NULL
)""",
    "CREATE UNIQUE INDEX features_by_image ON features (image)",
    "CREATE INDEX features_by_version ON features (version, image)",
    """CREATE TABLE arrays (
    descriptor INTEGER NOT NULL,
    view TEXT NOT NULL,
    part TEXT NOT NULL,
    block INTEGER NOT NULL,
    crc INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (descriptor, view, part, block)
)""",
    """CREATE TABLE segments (
    last INTEGER PRIMARY KEY,
    previous INTEGER NOT NULL,
    n_images INTEGER NOT NULL,
    crc INTEGER NOT NULL,
    directory BLOB NOT NULL,
    postings BLOB NOT NULL
)""",
)


def create_missing(connection: sqlite3.Connection, statements: Iterable[str], version: int) -> None:
    present = statements_in(connection)
    for statement in statements:
        if statement not in present:
            connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {version}")


def statements_in(connection: sqlite3.Connection) -> set[str]:
    return {
        sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
    }
