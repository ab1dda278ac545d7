"""The one place of the version, which the build reads too."""

__version__ = "0.3.0"
