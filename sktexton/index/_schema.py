"""The tables. docs/index-format.md describes them; a change here needs a new version."""

import sqlite3

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"sktx")
STATEMENTS = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    """CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB,
    area INTEGER,
    has_keypoints INTEGER NOT NULL
)""",
    "CREATE INDEX images_by_digest ON images (digest)",
    """CREATE TABLE files (
    name BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    identity INTEGER NOT NULL,
    image INTEGER,
    is_missing INTEGER NOT NULL,
    remark TEXT,
    reader TEXT
) WITHOUT ROWID""",
    "CREATE INDEX files_by_image ON files (image, is_missing)",
    """CREATE TABLE descriptors (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    parameters TEXT NOT NULL
)""",
    """CREATE TABLE descriptions (
    descriptor INTEGER NOT NULL,
    image INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (descriptor, image)
)""",
    """CREATE TABLE arrays (
    descriptor INTEGER NOT NULL,
    view TEXT NOT NULL,
    part TEXT NOT NULL,
    block INTEGER NOT NULL,
    crc INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (descriptor, view, part, block)
)""",
    "CREATE TABLE keypoints (image INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE unfiled (image INTEGER PRIMARY KEY)",
    "CREATE TABLE postings (word INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE old_vectors (name BLOB PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL)",
)


def create_tables(db: sqlite3.Connection) -> None:
    for statement in STATEMENTS:
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def statements_in(db: sqlite3.Connection) -> set[str]:
    query = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name != 'sqlite_sequence'"
    return {sql for (sql,) in db.execute(query)}
