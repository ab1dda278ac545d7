"""The networks, each defined once in torch. Running a model uses their ONNX exports and never imports this."""
