"""The tables of earlier formats, to the letter, by which their files are known."""

FORMAT_1 = (
    """CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    state BLOB,
    n_at_fit INTEGER NOT NULL,
    n_read INTEGER NOT NULL
)""",
    """CREATE TABLE images (
    model INTEGER NOT NULL,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    vector BLOB,
    problem TEXT,
    crc INTEGER NOT NULL,
    PRIMARY KEY (model, path)
)""",
)
FORMAT_2 = (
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
