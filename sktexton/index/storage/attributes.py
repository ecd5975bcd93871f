"""The attributes of a store's images, or the camera data of a folder's."""

import json
import os
from typing import Any

from .store import Store


def put(store: Store, name: str, attributes: dict[str, Any]) -> None:
    if attributes:
        row = os.fsencode(name), json.dumps(attributes)
        store.db.execute("REPLACE INTO attributes VALUES (?, ?)", row)
    else:
        store.db.execute("DELETE FROM attributes WHERE name = ?", [os.fsencode(name)])


def load(store: Store) -> dict[str, dict[str, Any]]:
    with store.parsing("an attribute"):
        rows = store.db.execute("SELECT * FROM attributes")
        return {os.fsdecode(name): dict(json.loads(text)) for name, text in rows}
