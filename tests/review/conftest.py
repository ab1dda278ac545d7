import pytest

from tests.support.reviewing import (
    reviewed,
    write_photos,
)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = write_photos(tmp_path_factory.mktemp("review") / "photos", 6)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    yield folder
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture
def client(photos, tmp_path):
    with reviewed(photos, tmp_path / "project") as client:
        yield client
