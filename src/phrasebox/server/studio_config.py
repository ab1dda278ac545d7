"""A Label Studio project's labelling configuration: which photo to look at, for which classes, and with which tools."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from phrasebox.datasets.class_names import class_name
from phrasebox.datasets.results import scored_boxes
from phrasebox.datasets.studio_regions import SHAPES, Tool, regions_of
from phrasebox.datasets.studio_shapes import Region
from phrasebox.errors import PhraseboxError, on_item_fault
from phrasebox.files import parse_xml, reading
from phrasebox.model import Model
from phrasebox.progress import log
from phrasebox.values.classes import ObjectClass, checked_classes
from phrasebox.values.grounding import Grounding


@dataclass(frozen=True)
class LabelConfig:
    data_key: str
    """Of the photo in a task's data. Dots lead into nested objects."""
    classes: tuple[ObjectClass, ...]
    labels: tuple[dict[Tool, str], ...]
    """For each class, its label in each tool that has it."""

    @property
    def needs_masks(self) -> bool:
        return any(tool.shape != "rectangle" for labels in self.labels for tool in labels)

    def photo_in(self, data: Any) -> str:
        for key in self.data_key.split("."):
            data = data.get(key) if isinstance(data, dict) else None
        if not isinstance(data, str):
            raise PhraseboxError(f"its data has no photo under {self.data_key!r}")
        return data

    def regions(self, result: Grounding) -> list[Region]:
        return [
            region
            for index, (phrase, labels) in enumerate(zip(result.phrases, self.labels, strict=True))
            for number, one in enumerate(scored_boxes(phrase))
            for region in regions_of(one, f"p{index}i{number}", labels, (result.width, result.height))
        ]


def read_config(xml: str, model: Model) -> LabelConfig:
    """Of its first image. A label that the model cannot look for is left to people, with a warning."""
    with reading("the labelling configuration"):
        view = parse_xml(xml.encode())
        image = view.find(".//Image[@value]")
        if image is None or not image.attrib["value"].startswith("$"):
            raise PhraseboxError('it has no tag such as <Image name="image" value="$image"/>')
        by_name: dict[str, tuple[ObjectClass, dict[Tool, str]]] = {}
        for tool, control in _tools(view, image.attrib["name"]):
            for label in control.iterfind(".//Label[@value]"):
                with on_item_fault(lambda error: log.warning(f"Label Studio: a label gets no predictions: {error}")):
                    category = _class_of(control.attrib | label.attrib, model)
                    _, labels = by_name.setdefault(category.name.lower(), (category, {}))
                    labels.setdefault(tool, label.get("alias") or label.attrib["value"])
        if not by_name:
            raise PhraseboxError("it has no label to look for, of a rectangle, a polygon or a brush on its first image")
        classes, all_labels = zip(*by_name.values(), strict=True)
        return LabelConfig(image.attrib["value"][1:], checked_classes(classes), all_labels)


def _tools(view: Element, image: str) -> Iterator[tuple[Tool, Element]]:
    """Each with the tag that holds its labels. A plain <Labels> goes with the first plain shape."""
    controls = [(tag.tag.lower(), tag) for tag in view.iter() if tag.get("toName") == image]
    plain = next(((kind, tag) for kind, tag in controls if kind in SHAPES), None)
    for kind, tag in controls:
        if kind == "labels" and plain:
            yield Tool(plain[0], plain[1].attrib["name"], image, labels_tag=tag.attrib["name"]), tag
        elif kind.endswith("labels") and (shape := kind.removesuffix("labels")) in SHAPES:
            yield Tool(shape, tag.attrib["name"], image), tag


def _class_of(attributes: dict[str, str], model: Model) -> ObjectClass:
    """The two optional attributes are those that Label Studio's own backends read."""
    name = class_name(attributes["value"])
    is_taught = any(name.lower() == taught.name.lower() for taught in model.classes)
    words = [] if is_taught else list(filter(None, map(class_name, attributes.get("predicted_values", "").split(","))))
    threshold = attributes.get("model_score_threshold")
    name, *synonyms = words or [name]
    category = ObjectClass(name, synonyms=synonyms, threshold=float(threshold) if threshold else None)
    model.read_classes([category])
    return category
