import os
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from sktexton.datasets import load_samples

# Tests run in two processes and start more, whose BLAS threads would spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def heif_writer(monkeypatch):
    """Let Pillow write HEIF, but not open it: sktexton must do that without any registering."""
    Image.init()
    monkeypatch.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])  # imageio's.
    monkeypatch.setitem(
        Image.SAVE,
        "HEIF",
        lambda image, file, _: pillow_heif.from_pillow(image).save(file, **image.encoderinfo),
    )
    monkeypatch.setitem(Image.EXTENSION, ".heic", "HEIF")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def samples():
    return load_samples(return_X_y=True)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("SKTEXTON_DATA"):
        pytest.skip("SKTEXTON_DATA does not name the folder of benchmark images")
    return Path(os.environ["SKTEXTON_DATA"])


@pytest.fixture
def make_read_only(monkeypatch):
    """Have SQLite open a file as it does on a read-only drive. Permissions would not stop root."""
    files, connect = [], sqlite3.connect

    def opened(path, **options):
        if Path(path) in files:
            return connect(f"{Path(path).as_uri()}?mode=ro", uri=True, **options)
        return connect(path, **options)

    monkeypatch.setattr(sqlite3, "connect", opened)
    return files.append


@pytest.fixture
def stand_in_network(monkeypatch):
    """Put a hub of one small function in the place of the real one. `.ci/neural` tests that."""
    from sktexton.descriptors import pretrained

    hub = SimpleNamespace(latest="first", loaded=[])

    class Network:
        width = 48

        def __init__(self, folder):
            hub.loaded.append(folder.name)

        def describe(self, picture):
            small = Image.fromarray(picture.resampled(None)).resize((4, 4))
            vector = np.asarray(small, np.float32).ravel() - 127.5
            return vector / np.linalg.norm(vector)

    monkeypatch.setattr(pretrained, "Network", Network)
    monkeypatch.setattr(pretrained, "_require_extra", lambda: None)
    monkeypatch.setattr(pretrained, "_download", lambda _, revision: Path(revision or hub.latest))
    pretrained._load.cache_clear()
    yield hub
    pretrained._load.cache_clear()


@pytest.fixture
def folder(tmp_path, samples):
    """Six classes of four tiles, as CLASS/NUMBER.png."""
    root = tmp_path / "tiles"
    for number in range(24):
        label = number // 4
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        tile = samples[0][32 * label + number % 4]
        Image.fromarray(tile).save(root / str(label) / f"{number}.png")
    return root
