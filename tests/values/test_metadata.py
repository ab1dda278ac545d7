import numpy as np

from phrasebox.values.metadata import without_metadata
from phrasebox.values.photo import open_photo
from tests.support.helpers import EXAMPLES


def test_a_jpeg_whose_scan_is_damaged_into_a_marker_decodes_without_its_metadata_too():
    content = (EXAMPLES / "cat.jpg").read_bytes()
    damaged = content[:-1000] + b"\xff\xe1\xff\xff" + content[-996:]
    bare = open_photo(without_metadata(damaged)).decode()
    np.testing.assert_array_equal(np.array(bare)[:100], np.array(open_photo(content).decode())[:100])
