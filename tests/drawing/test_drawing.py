import numpy as np
import pytest
from PIL import ImageDraw

from phrasebox import Grounding
from phrasebox.drawing.picture import draw_grounding
from phrasebox.values.photo import open_photo


@pytest.mark.parametrize("name", ["worker " * 8 + "without a helmet", "W" * 200])
def test_a_drawn_label_is_whole_and_inside_the_picture(monkeypatch, name):
    drawn = []

    def record(pen, place, text, _ink, font, anchor, align=None):
        if align:  # The caption under the photo is drawn word by word.
            drawn.append((text, pen.textbbox(place, text, font, anchor), pen.im.size))

    phrase = {"span": [0, len(name)], "box": [0, 0, 9, 9], "class_id": 0}
    result = Grounding.from_dict({"width": 40, "height": 300, "caption": name, "phrases": [phrase]})
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    draw_grounding(result, open_photo(np.zeros((300, 40, 3), np.uint8)))
    ((text, (left, top, right, bottom), (width, height)),) = drawn
    assert "".join(text.split()) == "".join(name.split()) + "1.00"
    assert 0 <= left < right <= width and 0 <= top < bottom <= height


def test_the_caption_tells_an_excluded_phrase_from_an_absent_one(monkeypatch):
    phrases = [{"span": [0, 3], "box": None}, {"span": [8, 11], "box": None, "excluded": True}]
    result, drawn = Grounding.from_dict({"width": 40, "height": 30, "caption": "dog not cat", "phrases": phrases}), []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda pen, place, text, *_, **__: drawn.append(text))
    draw_grounding(result, open_photo(np.zeros((30, 40, 3), np.uint8)))
    assert "".join(drawn) == "dog (absent) not cat (excluded)"
