"""Phrase grounding: a photo and a sentence go in; a box for each thing mentioned, and their relations, come out.

The names below are the public interface. The submodules are not, and may change.
"""

from phrasebox.errors import PhraseboxError
from phrasebox.model import Model, load
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding, Phrase, ScoredBox
from phrasebox.values.query import Relation
from phrasebox.values.scene import Scene

__version__ = "0.1.0"
__all__ = ["Grounding", "Model", "ObjectClass", "Phrase", "PhraseboxError", "Relation", "Scene", "ScoredBox", "load"]
