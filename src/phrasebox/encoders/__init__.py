"""The pre-trained encoders, each of which makes a layer of a scene, and the store that keeps those layers."""
