"""An index of format 1, written here from the documented layout, must keep opening."""

import io
import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sktexton import ImageIndex

SCHEMA = """
PRAGMA application_id = 1936422008;
PRAGMA user_version = 1;
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    state BLOB,
    n_at_fit INTEGER NOT NULL,
    n_read INTEGER NOT NULL
);
CREATE TABLE images (
    model INTEGER NOT NULL,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    vector BLOB,
    problem TEXT,
    crc INTEGER NOT NULL,
    PRIMARY KEY (model, path)
);
"""
# What format 1 makes of the picture below, with the model below.
VECTOR = [0.4076, 0.7842, -0.3416, 0.3196]


def waves(*shape):
    return np.sin(np.arange(np.prod(shape)) ** 1.5).reshape(shape).astype(np.float32)


def test_format_1_opens_and_its_vectors_mean_what_they_did(tmp_path):
    state, n_values = io.BytesIO(), 7131
    arrays = {"whitening_": waves(2, 28, 28), "textons_": waves(2, 96, 28) / 9}
    np.savez(
        state, n_pixels_=24576, mean_=waves(n_values) / 99, projection_=waves(n_values, 4), **arrays
    )
    vector = np.array(VECTOR, "<f4").tobytes()
    with closing(sqlite3.connect(tmp_path / ".sktexton.db")) as db, db:
        db.executescript(SCHEMA)
        db.execute("INSERT INTO models VALUES (1, 'embedding', ?, 1, 1)", [state.getvalue()])
        row = b"a/b.png", vector, zlib.crc32(b"a/b.png" + vector)
        db.execute("INSERT INTO images VALUES (1, ?, 0, 0, ?, NULL, ?)", row)

    index = ImageIndex(tmp_path)
    y, x, channel = np.indices((128, 192, 3))
    picture = ((x * x + 3 * x * y) // 97 + 40 * channel * (y // 32)).astype(np.uint8)
    assert_allclose(index.vectors()[1], [VECTOR])
    [hit] = index.search([picture])
    assert hit.path == tmp_path / "a/b.png"
    assert hit.distance == pytest.approx(0, abs=1e-4)
