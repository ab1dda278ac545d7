"""Shared by the tests of `phrasebox review`: a folder of photos with known boxes, and a server on it."""

import json
import random
import time
from contextlib import contextmanager
from functools import cache, partial

from PIL import Image

import phrasebox
from phrasebox.review.project import open_project
from phrasebox.review.session import open_session
from phrasebox.server.review_routes import create_review_app
from phrasebox.server.settings import ServerSettings
from tests.support.helpers import CUP, client_of, example

SIZE = (640, 480)
CLASS_IDS = {"cup": 1, "cat": 2}
load = partial(phrasebox.load, speed="fast")
model_at = cache(load)


def board(number):
    """A photo with two cups and a cat, and their boxes by name."""
    rng, canvas = random.Random(number), Image.new("RGB", SIZE, (190, 190, 185))
    things = {"cup": example("coffee").crop(CUP), "cat": example("cat").crop((60, 0, 360, 300))}
    corners, boxes = rng.sample([(20, 20), (340, 20), (20, 250), (340, 250)], 3), {"cup": [], "cat": []}
    for name, (left, top) in zip(("cup", "cup", "cat"), corners, strict=True):
        left, top, side = left + rng.randrange(80), top + rng.randrange(20), rng.randrange(160, 200)
        canvas.paste(things[name].resize((side, side)), (left, top))
        boxes[name].append([left, top, left + side, top + side])
    return canvas, boxes


def write_photos(folder, count):
    """Photo n has the id n. The second is stored sideways."""
    folder.mkdir()
    for number in range(1, count + 1):
        image, exif = board(number)[0], Image.Exif()
        if number == 2:
            image, exif[0x0112] = image.rotate(90, expand=True), 6
        image.save(folder / f"{number:02}.jpg", exif=exif, quality=90)
    return folder


def write_coco(path, photos, numbers, score=None):
    """The true boxes of these photos. With a score, they pass for a model's."""
    boxes = [(number, name, box) for number in numbers for name, boxes in board(number)[1].items() for box in boxes]
    annotations = [
        {"id": place, "image_id": number, "category_id": CLASS_IDS[name], "bbox": [x0, y0, x1 - x0, y1 - y0]}
        | ({"score": score} if score else {})
        for place, (number, name, (x0, y0, x1, y1)) in enumerate(boxes, start=1)
    ]
    content = {
        "info": {"photos": str(photos)},
        "images": [{"id": n, "file_name": f"{n:02}.jpg", "width": SIZE[0], "height": SIZE[1]} for n in numbers],
        "categories": [{"id": number, "name": name} for name, number in CLASS_IDS.items()],
        "annotations": annotations,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def turn_by_exif(path):
    """Upside down by its flag alone, so that its size and its compressed pixels stay."""
    exif, content = Image.Exif(), path.read_bytes()
    exif[0x0112] = 3
    segment = exif.tobytes()
    start = content.index(b"\xff\xdb")  # After the headers that Pillow wrote.
    path.write_bytes(content[:2] + b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + content[start:])


def remembered(project):
    """For each photo that the project's model learned from, the names of the classes that it counted for."""
    stored = json.loads(next((project / "model").glob("photos-*.json")).read_text())
    return sorted(stored["class_lists"][photo["class_list"]] for photo in stored["photos"])


@contextmanager
def reviewed(source, folder, search=None, speed="fast", **settings):
    """A client of the project's server."""
    with (
        open_project(source, folder) as project,
        open_session(project, model_at(speed=speed), partial(load, speed=speed), search=search) as session,
        client_of(create_review_app(session, ServerSettings(**settings))) as client,
    ):
        yield client


def record(client, photo_id):
    return client.post("v1/records", json={"ids": [photo_id]}).raise_for_status().json()[0]


def add_class(client, name, **fields):
    return client.post("v1/classes", json={"name": name, **fields}).raise_for_status().json()


def decide(client, photo_id, boxes=(), **decisions):
    """`boxes` are pairs of a class's id and a box."""
    decisions["boxes"] = [one if isinstance(one, dict) else {"class_id": one[0], "box": one[1]} for one in boxes]
    body = {"revision": record(client, photo_id)["revision"], "decisions": decisions}
    return client.put(f"v1/photos/{photo_id}", json=body)


def review_truly(client, photo_id, class_ids):
    boxes = [(class_ids[name], box) for name, boxes in board(photo_id)[1].items() for box in boxes]
    return decide(client, photo_id, boxes, is_reviewed=True).raise_for_status().json()


def suggested(client, photo_id):
    return client.post(f"v1/photos/{photo_id}/suggestions").raise_for_status().json()["suggestions"]


def finished_job(client, path, **body):
    client.post(path, json=body).raise_for_status()
    while (job := client.get("v1/project").json()["job"])["state"] == "running":
        time.sleep(0.1)
    assert job["state"] == "done", job
    return job
