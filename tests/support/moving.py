"""Made-up videos of coloured squares, and a model that finds them by their colour alone. No network runs."""

import cv2
import numpy as np

from phrasebox import Model
from phrasebox.encoders.regions import Regions
from phrasebox.solving.scorer import Scorer
from phrasebox.values.instances import Instances
from phrasebox.values.scene import layers_of
from tests.support.made_up import NounSource
from tests.support.videos import write_video

WIDTH, HEIGHT, SIDE = 320, 192, 32
COLOURS = {"red": (215, 40, 40), "green": (40, 215, 40), "blue": (40, 40, 215)}


def texture(seed, height, width, spread):
    noise = np.random.default_rng(seed).uniform(-spread, spread, (height // 8, width // 8))
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]


def scene(squares, number=0, backdrop=0):
    """`squares` has the (left, top) of each colour; later ones lie on top. The bottom rows hold `number` in binary."""
    pixels = np.repeat(
        128 + texture(backdrop, HEIGHT, WIDTH, 20) + texture(backdrop, 32, 32, 70).repeat(6, 0).repeat(10, 1), 3, 2
    )
    for colour, (left, top) in squares.items():
        pixels[top : top + SIDE, left : left + SIDE] = COLOURS[colour] + texture(1, SIDE, SIDE, 25)
    pixels[-4:, :80] = np.repeat(255 * (number >> np.arange(10) & 1), 8)[:, None]
    return pixels.clip(0, 255).astype(np.uint8)


def film(path, squares_of_frames, **options):
    return write_video(path, (scene(squares, number) for number, squares in enumerate(squares_of_frames)), **options)


def pixels_of(colour, pixels):
    channel = np.argmax(COLOURS[colour])
    return pixels[..., channel].astype(int) - np.delete(pixels, channel, axis=2).max(axis=2) > 60


class _Source(NounSource):
    def encode(self, photo):
        return Regions(np.zeros((1, 4), np.float32), np.zeros((1, 1, 1)))


class _SquareScorer(Scorer):
    def __init__(self, pixels, score):
        self.pixels, self.score = pixels, score
        self.number = int((pixels[-2, 4:80:8, 1] > 127) @ 2 ** np.arange(10))

    def instances(self, entities):
        return [self._named(entity.prompt) for entity in entities]

    def _named(self, prompt):
        boxes_xyxy, scores = [], []
        for colour in COLOURS:
            rows, columns = np.nonzero(pixels_of(colour, self.pixels))
            if len(rows) > SIDE**2 / 2 and (score := self.score(prompt, colour, self.number)):
                boxes_xyxy.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                scores.append(score)
        return Instances.of(boxes_xyxy, scores).scaled(1 / WIDTH, 1 / HEIGHT).best_first()


def square_model(score=lambda prompt, colour, number: 0.9):
    """`score` takes a prompt, a square's colour and the frame's number. A square that is half hidden is missed."""

    def scorer(seen):
        return _SquareScorer(np.asarray(layers_of(seen).pixels().decode()), score)

    return Model(encoder=_Source(), scorer=scorer, finder=None)
