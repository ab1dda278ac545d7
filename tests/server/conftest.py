import pytest

import phrasebox
from tests.support.helpers import CUP, EXAMPLES


@pytest.fixture(scope="session")
def taught(similarity, tmp_path_factory):
    """It knows the cup under a name that says nothing, so only what it was taught can find it."""
    pairs = [(EXAMPLES / "coffee.jpg", {"型": [CUP]}), (EXAMPLES / "cat.jpg", {})]
    return phrasebox.teach(pairs, out=tmp_path_factory.mktemp("taught") / "model", model=similarity).model
