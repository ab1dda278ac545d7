"""Reading and writing videos, through PyAV. `names` and `sampling` also work without the video extra."""
