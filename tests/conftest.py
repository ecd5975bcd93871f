import os
from pathlib import Path

import numpy as np
import pytest

from sktexton.datasets import load_samples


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
