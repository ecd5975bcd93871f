"""The attributes of a store's images, or the camera data of a folder's."""

import json
import os
from typing import Any

from .database import Database


def put(db: Database, name: str, attributes: dict[str, Any]) -> None:
    if attributes:
        row = os.fsencode(name), json.dumps(attributes)
        db.execute("REPLACE INTO attributes VALUES (?, ?)", row)
    else:
        db.execute("DELETE FROM attributes WHERE name = ?", [os.fsencode(name)])


def load(db: Database) -> dict[str, dict[str, Any]]:
    with db.parsing("an attribute"):
        rows = db.execute("SELECT * FROM attributes")
        return {os.fsdecode(name): dict(json.loads(text)) for name, text in rows}
