"""Phrase grounding: a photo and a sentence go in; a box for each thing mentioned, and their relations, come out.

The names below are the public interface. The submodules are not, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from phrasebox import runtime  # noqa: F401 (it turns ONNX Runtime's telemetry off)
from phrasebox.version import __version__ as __version__

if TYPE_CHECKING:
    from phrasebox.errors import PhraseboxError as PhraseboxError
    from phrasebox.loading import load as load
    from phrasebox.model import Model as Model
    from phrasebox.search.hits import Hit as Hit
    from phrasebox.search.index import Index as Index
    from phrasebox.search.index import open_index as open_index
    from phrasebox.teaching.job import teach as teach
    from phrasebox.teaching.lesson import Lesson as Lesson
    from phrasebox.values.classes import ObjectClass as ObjectClass
    from phrasebox.values.grounding import Grounding as Grounding
    from phrasebox.values.grounding import Phrase as Phrase
    from phrasebox.values.grounding import ScoredBox as ScoredBox
    from phrasebox.values.query import Relation as Relation
    from phrasebox.values.scene import Scene as Scene
    from phrasebox.values.tracked_frame import TrackedFrame as TrackedFrame

_HOMES = {
    "PhraseboxError": "errors",
    "Model": "model",
    "load": "loading",
    "Hit": "search.hits",
    "Index": "search.index",
    "open_index": "search.index",
    "teach": "teaching.job",
    "Lesson": "teaching.lesson",
    "ObjectClass": "values.classes",
    "Grounding": "values.grounding",
    "Phrase": "values.grounding",
    "ScoredBox": "values.grounding",
    "Relation": "values.query",
    "Scene": "values.scene",
    "TrackedFrame": "values.tracked_frame",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A name is imported when it is first used, so that the command can take care of Ctrl-C before that."""
        if name not in _HOMES:
            raise AttributeError(f"module 'phrasebox' has no attribute {name!r}")
        return getattr(import_module(f"phrasebox.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
