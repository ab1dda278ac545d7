"""Parts, plurals, attributes and writing: python benchmarks/words.py SAMPLES [--tuning] [--parts NAME...]

The reported cases are from Flickr30k's `sharp`, coco-more's val and plates/; the --tuning cases are from Flickr30k's
val, coco's train and every second plate. All is at the default threshold.
"""

import json
from collections import defaultdict

import numpy as np
from behaviour_cases.coco import read_boxed
from PIL import Image
from truth_cases.photos import LARGE, Photos, Rows, report, share

from phrasebox.evaluation.absent import caption_words
from phrasebox.language.inflection import plural
from phrasebox.values.boxes import area, iou, share_inside

PARTS = """handle lid rim wheel door roof leg tail ear nose screen keyboard sleeve collar strap seat wing mast
    spout label cover blade frame hood mirror window pocket zipper button cap""".split()
WHOLES = """cup jar car house table dog cat laptop shirt bag bicycle plane boat kettle bottle book knife man woman
    truck""".split()
WORDINGS = ("the {} of the {}", "the {} of a {}", "find the {} of the {}", "the red {} of the old {}")


def parts_of_things(photos: Photos) -> Rows:
    rng, kept = np.random.default_rng(int(photos.tuning)), []
    for _ in range(200):
        part, text = rng.choice(PARTS), str(rng.choice(WORDINGS))
        query = photos.model.read_caption(text := text.format(part, rng.choice(WHOLES)))
        kept.append((query.main is not None and query.entities[query.main].noun == part, text))
    yield '"The X of the Y": X is the main phrase', share(kept)


def plurals(photos: Photos) -> Rows:
    right, lone = defaultdict(list), defaultdict(list)
    for photo in photos.boxed[0]:
        for name, boxes in photo.boxes.items():
            if len(boxes) <= 2 and area(np.array(boxes)).min() > LARGE and plural(name) != name:
                lone[name] += [photo.picture.source] * (len(boxes) == 1)
                for text in (plural(name), f"two {plural(name)}"):
                    (phrase,) = photos.model.ground(
                        photos.scene(photo), text, spans=[(0, len(text))], threshold=0
                    ).phrases
                    right[len(boxes)].append((len(phrase.instances) == len(boxes), photo.picture.name))
    yield "A plural of one thing gives one", share(right[1])
    yield "A plural of two things gives two", share(right[2])
    on_collages = []
    for name, paths in lone.items():
        for pair in list(zip(paths[::2], paths[1::2], strict=False))[:3]:
            collage = Image.fromarray(np.hstack([Image.open(path).convert("RGB").resize((480, 400)) for path in pair]))
            (phrase, *_) = photos.model.ground(
                photos.model.encode(collage, cache=True), f"some {plural(name)}", threshold=0
            ).phrases
            on_collages.append((len(phrase.instances) == 2, str(pair)))
    yield "Two photos of one thing each, side by side, give two", share(on_collages)


def attributes(photos: Photos) -> Rows:
    """A phrase with an attribute on its own photo, and on the next that has its noun but none of its attributes."""
    model, named = photos.model, list(map(caption_words, photos.captioned))
    kept, rejected = [], []
    for number, examples in enumerate(photos.captioned):
        texts = {
            one.caption[slice(*target.span)].lower() for one in examples for target in one.targets if target.boxes_xyxy
        }
        for text in sorted(texts):
            (entity,) = model.read_caption(text, [(0, len(text))]).entities
            words = {word for one in entity.descriptions for word in one.words}
            others = np.roll(np.arange(len(named)), -number)[1:] if words else ()
            for other in [at for at in others if entity.prompt.split()[-1] in named[at] and not words & named[at]][:1]:
                for outcomes, at in ((kept, number), (rejected, other)):
                    (phrase,) = model.ground(photos.scene(photos.captioned[at]), text, spans=[(0, len(text))]).phrases
                    outcomes.append(((phrase.box is not None) == (at == number), examples[0].photo_id))
    yield "Attributes other than colour: true ones kept", share(kept)
    yield "The same phrases are rejected where no caption has the attribute", share(rejected)


def plates(photos: Photos) -> Rows:
    folder = photos.samples / "plates"
    texts = json.loads((folder / "annotations/texts.json").read_text())
    found, boxed, absent, in_order = [], [], [], sorted(set(texts.values()))
    for photo in read_boxed(folder / "annotations/val.json", folder / "images")[0][:: 2 if photos.tuning else 1]:
        scene, name, (plate_xyxy,) = photos.scene(photo), photo.picture.source.name, *photo.boxes.values()
        like = in_order[in_order.index(texts[name]) - 1]  # Its neighbour in the alphabet is the most alike.
        own, other = (
            photos.model.ground(scene, f"the plate that says {text}").phrases[0] for text in (texts[name], like)
        )
        box_xyxy = np.divide(own.box or (0, 0, 0, 0), (scene.width, scene.height) * 2)
        fits = iou(box_xyxy, np.array(plate_xyxy)) >= 0.5
        found.append((fits or (own.box is not None and share_inside(box_xyxy, np.array(plate_xyxy)) > 0.5), name))
        boxed.append((fits, name))
        absent.append((other.box is None, name))
    yield '"The plate that says": the true text is found on the plate', share(found)
    yield "The same, with an IoU of 0.5 or more", share(boxed)
    yield "Another plate's text is absent", share(absent)


if __name__ == "__main__":
    report({part.__name__: part for part in (parts_of_things, plurals, attributes, plates)}, __doc__)
