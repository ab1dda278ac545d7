"""Out-of-fold predictions: what a model that was taught on the other photos finds on each labelled one."""

from collections.abc import Callable, Iterator

from phrasebox.errors import PhraseboxError
from phrasebox.model import Model
from phrasebox.teaching.choosing import choose_settings
from phrasebox.teaching.labelled import Labelled, LabelledPhoto, class_groups
from phrasebox.teaching.learning import FeatureExtractor, learn
from phrasebox.values.instances import Instances


class HeldOut:
    """Making it takes as long as teaching does, and changes no model."""

    def __init__(self, labelled: Labelled, model: Model, tile: bool, checkpoint: Callable[[], None]) -> None:
        self._extractor = FeatureExtractor(model, tile, checkpoint)
        self._groups = []
        for classes, photos in class_groups(labelled.classes, self._extractor.encode(labelled.photos)):
            if len(photos) > 1:
                learned = learn(self._extractor, classes, photos)
                taught = [one for one, _ in choose_settings(classes, learned.trials, photos, head=0)]
                self._groups.append((taught, self._extractor.read(classes), learned.held_out))
        if not self._groups:
            raise PhraseboxError("no class is labelled on two photos, so there is nothing to compare with")

    def predict(self, photo: LabelledPhoto) -> Iterator[tuple[str, Instances]]:
        """Each class that the photo was labelled for, by its name in lower case. Boxes are fractions of the photo."""
        for taught, query, heads in self._groups:
            if photo in heads:
                named, by_view = self._extractor.candidates(photo, query, heads[photo])
                for one, by_name in zip(taught, named, strict=True):
                    found = by_name if one.head is None and by_name is not None else one.instances(by_view)
                    yield one.category.name.lower(), found
