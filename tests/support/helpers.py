"""Shared by the tests: the example photos, boxes read off them by a model, and a tiny data set made from them."""

import io
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import uvicorn
from PIL import Image

from phrasebox.files import ASSETS
from phrasebox.server.app import create_app
from phrasebox.server.settings import ServerSettings

EXAMPLES = ASSETS / "examples"
CUP = (170, 18, 411, 305)
SPOON = (325, 65, 425, 328)
SAUCER = (75, 70, 482, 390)
WOMAN = (18, 15, 368, 512)
SUIT = (18, 150, 368, 512)
HELMET = (275, 340, 512, 512)
CAT = (0, 0, 400, 300)
THREE_PLACES = [(20, 180, 240, 360), (290, 150, 610, 410), (660, 190, 880, 370)]


def overlap(first, second):
    """IoU, written out again so that the tests do not lean on the code that they check."""
    width = max(0, min(first[2], second[2]) - max(first[0], second[0]))
    height = max(0, min(first[3], second[3]) - max(first[1], second[1]))
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    return width * height / (sum(areas) - width * height)


def nearest(box, *choices):
    """Which of some things a box is on. How tight boxes are is for the floors on real data to hold."""
    return (
        max(choices, key=lambda choice: overlap(box, choice))
        if any(overlap(box, choice) for choice in choices)
        else None
    )


def example(name):
    with Image.open(EXAMPLES / f"{name}.jpg") as image:
        return image.convert("RGB")


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def pasted(image, size, *places):
    """A grey canvas with the image in each of the boxes."""
    canvas = Image.new("RGB", size, (190, 190, 185))
    for left, top, right, bottom in places:
        canvas.paste(image.resize((right - left, bottom - top)), (left, top))
    return canvas


def place_of(box):
    (index,) = [n for n, place in enumerate(THREE_PLACES) if place[0] - 20 < box[0] and box[2] < place[2] + 20]
    return index


def recoloured_pair():
    """The astronaut twice: in her orange suit on the left, and in a green one on the right."""
    orange = np.array(example("astronaut").crop((0, 0, 380, 512)))
    green = orange.copy()
    green[170:] = green[170:, :, [1, 0, 2]]
    return Image.fromarray(np.hstack([orange, green]))


def served(model, index=None, **settings):
    return client_of(create_app(model, ServerSettings(**settings), index))


@contextmanager
def client_of(app):
    """A client of a real server on a free loopback port."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


_PHOTOS = {
    "coffee": (
        {1: [CUP], 2: [SAUCER], 3: [SPOON]},
        [
            "[/EN#1/other A cup] stands on [/EN#2/other a red saucer] in [/EN#0/notvisual the foreground] .",
            "[/EN#3/other A spoon] lies to the right of [/EN#1/other the cup] in [/EN#4/scene a cafe] .",
        ],
    ),
    "astronaut": (
        {1: [WOMAN], 2: [SUIT], 3: [HELMET], 4: [SUIT, HELMET]},
        [
            "[/EN#1/people A woman] in [/EN#2/clothing an orange suit] sits by [/EN#3/clothing/other a helmet] .",
            "[/EN#4/clothing Space clothes]",
        ],
    ),
    "cat": ({1: [CAT]}, ["[/EN#1/animals A cat] stares ."]),
}


def write_flickr(folder):
    """train: all three photos. val: coffee and astronaut, and "gone", whose photo is missing."""
    for name in ("Sentences", "Annotations", "images"):
        (folder / name).mkdir()
    for name, (chains, lines) in (_PHOTOS | {"gone": _PHOTOS["cat"]}).items():
        width, height = example("cat" if name == "gone" else name).size
        things = "".join(
            f"<object><name>{chain}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
            f"<xmax>{right + 1}</xmax><ymax>{bottom + 1}</ymax></bndbox></object>"
            for chain, boxes in chains.items()
            for left, top, right, bottom in boxes
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        (folder / f"Annotations/{name}.xml").write_text(f"<annotation>{size}{things}</annotation>")
        (folder / f"Sentences/{name}.txt").write_text("\n".join(lines) + "\n")
        if name != "gone":
            shutil.copy(EXAMPLES / f"{name}.jpg", folder / "images")
    (folder / "train.txt").write_text("coffee\nastronaut\ncat\n")
    (folder / "val.txt").write_text("coffee\nastronaut\ngone\n")
    (folder / "cat.txt").write_text("cat\n")
    return folder


def save_tiny(kind, folder, feature_width=12):
    """A checkpoint of transformers with random weights, and a vocabulary of the tiny data set's words."""
    import torch
    import transformers

    words = sorted(
        {word for _, lines in _PHOTOS.values() for line in lines for word in re.findall("[a-z]+", line.lower())}
    )
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    transformers.BertTokenizer({piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"vocab_size": len(pieces), "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    if kind.startswith("Lxmert"):
        sizes |= {"l_layers": 3, "r_layers": 2, "x_layers": 2, "visual_feat_dim": feature_width}
    else:
        sizes |= {"num_hidden_layers": 2} | ({"visual_embedding_dim": feature_width} if "Visual" in kind else {})
    torch.manual_seed(0)
    network = getattr(transformers, kind)(getattr(transformers, kind).config_class(**sizes)).eval()
    for weight in network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    network.save_pretrained(folder)
    return network
