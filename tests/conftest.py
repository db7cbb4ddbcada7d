import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository does not hold."""
    folder = os.environ.get("PERCEPFUSE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PERCEPFUSE_DATA names no folder")
    return Path(folder)
