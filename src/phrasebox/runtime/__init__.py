"""Running exported networks: sessions, pre-trained weights, quantisation and the cache of prepared graphs."""

import os

# ONNX Runtime's own builds send usage events to Microsoft unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
