"""Arrays that stay on disk until their rows are read."""

import threading
from pathlib import Path

import numpy as np

# NumPy reads a file's header with `ast`, which raises SystemError in some Python 3.11 and 3.12 releases when two
# threads are in it at once (CPython issue 106905).
_OPENING = threading.Lock()


def map_array(path: Path) -> np.ndarray:
    """The read-only array of a .npy file. Safe to call from any thread."""
    with _OPENING:
        return np.load(path, mmap_mode="r", allow_pickle=False)
