"""Things by what is written on them."""

import logging

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from phrasebox import errors
from phrasebox.encoders.ocr import TextLines
from phrasebox.progress import warn_once
from phrasebox.scoring.writing import occurrences
from tests.support.helpers import example, overlap

BUTTONS = {"Sign in": (60, 300, 260, 360), "Sign up": (340, 300, 540, 360), "Help": (620, 300, 820, 360)}


def lines(*texts):
    """One under the other, each as wide as the photo."""
    boxes_xyxy = np.array([[0, row / 10, 1, (row + 0.9) / 10] for row in range(len(texts))]).reshape(-1, 4)
    return TextLines(boxes_xyxy, np.array(texts, dtype=str))


@pytest.mark.parametrize(
    ("writing", "read", "is_there"),
    [
        ("Vesey St", ["VESEYST"], True),
        ("Vesey", ["VESEYST"], True),
        ("café", ["CAFE"], True),
        ("AB O12", ["AB-012"], True),
        ("no parking", ["NO", "PARKING"], True),
        ("Greenwich Street", ["GREENWICH STREFT"], True),
        ("7", ["Player 7"], True),
        ("7", ["1974"], False),
        ("in", ["PARKING"], False),
        ("RK959AD", ["RK959AF"], False),
        ("Platform number 12", ["Platform number 13"], False),
        ("Sign in", ["Sign up"], False),
        ("Exit", [], False),
        ("?!", ["?!"], False),
    ],
)
def test_writing_is_matched_as_a_reader_would(writing, read, is_there):
    assert (occurrences(writing, lines(*read)).scores.max(initial=0) > 0.5) == is_there


def test_a_word_gets_its_own_part_of_a_line():
    (box_xyxy,) = occurrences("ahead", lines("slow", "stop ahead")).boxes_xyxy
    assert box_xyxy == pytest.approx([0.5, 0.1, 1, 0.19])


@pytest.fixture(scope="module")
def screenshot(model):
    image = Image.new("RGB", (900, 500), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(30)
    pen.text((60, 80), "Welcome back", "black", ImageFont.load_default(48))
    for text, (left, top, right, bottom) in BUTTONS.items():
        pen.rounded_rectangle((left, top, right, bottom), 10, "royalblue")
        pen.text(((left + right) / 2, (top + bottom) / 2), text, "white", font, anchor="mm")
    return model.encode(image)


@pytest.mark.parametrize("wording", ["the {} button", 'the "{}" button', "the button that says {}", "the words {}"])
def test_a_phrase_goes_to_the_button_or_its_text(each_model, screenshot, wording):
    for text, button in BUTTONS.items():
        result = each_model.ground(screenshot, wording.format(text))
        (phrase,) = result.phrases
        assert (overlap(phrase.box, button) > 0.15, phrase.unchecked, result.match > 0.85) == (True, (), True)


def test_writing_that_is_not_there_is_absent(model, screenshot):
    result = model.ground(screenshot, "the Log out button")
    assert (result.phrases[0].box, result.match < 0.1) == (None, True)


def test_a_class_by_its_writing(model, screenshot):
    there, missing = model.detect(screenshot, ["button that says Help", "button that says Quit"]).phrases
    assert (overlap(there.box, BUTTONS["Help"]) > 0.15, missing.box) == (True, None)


def test_writing_picks_the_owner_and_what_is_excluded(model):
    """Two women, each with a badge on her suit."""
    photo = np.hstack([np.asarray(example("astronaut"))] * 2)
    pen = ImageDraw.Draw(image := Image.fromarray(photo))
    for left, name in ((110, "ALICE"), (622, "CAROL")):
        pen.rectangle((left, 380, left + 150, 430), "white")
        pen.text((left + 12, 384), name, "black", ImageFont.load_default(36))
    scene = model.encode(image)
    for name, is_right in (("Alice", False), ("Carol", True)):
        owner = model.ground(scene, f"the woman with a badge that says {name}").phrases[0]
        other = model.ground(scene, f"all women except the woman that is labelled {name}").phrases[0]
        assert (owner.box[0] > 400, other.box[0] > 400) == (is_right, not is_right)


def test_a_narrow_strip_is_read(model):
    strip = Image.new("RGB", (1900, 50), "white")
    ImageDraw.Draw(strip).text((1500, 5), "Total", "black", ImageFont.load_default(32))
    assert model.ground(strip, "the word Total").phrases[0].box[0] == pytest.approx(1500, abs=15)


def test_without_the_extra_the_words_are_unchecked_and_a_message_says_why(model, screenshot, monkeypatch, caplog):
    monkeypatch.setitem(errors._EXTRAS, "ocr", ("no_such_package",))
    monkeypatch.setattr(logging.getLogger("phrasebox"), "propagate", True)
    warn_once.cache_clear()
    result = model.ground(screenshot, "the button that says Log out")
    assert (result.phrases[0].unchecked, result.match <= 0.5) == (("Log", "out"), True)
    assert "pip install '.[ocr]'" in caplog.text
