"""Which words need a closer look, what is written, and what is a part of what."""

import pytest

from phrasebox.language.class_names import read_class
from phrasebox.language.descriptions import affirmed_text
from phrasebox.language.parser import parse_spans
from phrasebox.language.writing import find_writings
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Link
from tests.support.made_up import NounSource, marked


def words_of(query):
    """For each phrase. A negated word has a ~."""
    return [
        ["~" * (not one.wanted) + word for one in entity.descriptions for word in one.words]
        for entity in query.entities
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a red cup] left of [the laptop]", [[], []]),
        ("[a man] in [a dark blue shirt] holding [a tennis racket]", [[], [], []]),
        ("can you find [the two hot dogs] for me", [[]]),
        ("[a beautiful potted plant] on [a dining table]", [[], []]),
        ("[the rider] without [a helmet]", [[], []]),
        ("[the broken plate]", [["broken"]]),
        ("[a big, rusty metal gate]", [["big", "rusty", "metal"]]),
        ("[a running dog] and [a running shoe]", [["running"], []]),
        ("[the plate] that is chipped", [["chipped"]]),
        ("[the man] pouring [wine]", [["pouring"], []]),
        ("[a man] in [a hat] sits on [a wooden bench] while [a dog] sleeps", [["sits"], [], ["wooden"], ["sleeps"]]),
        ("[the woman] who is not smiling", [["~smiling"]]),
        ("[all animals] except [the sleeping cat]", [[], ["sleeping"]]),
        ("[two horses] in [the race]", [[], ["race"]]),
    ],
)
def test_the_words_that_boxes_cannot_check(text, expected):
    assert words_of(parse_spans(*marked(text))) == expected


def test_what_is_excluded_is_described_in_the_subjects_noun():
    (constraint,) = parse_spans(*marked("[all dogs] but [the wet one]")).entities[0].constraints
    assert [(one.text, one.baseline) for one in constraint.thing.descriptions] == [("wet dog", "dog")]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("traffic light", []),
        ("teddy bear", []),
        ("red blood cell", []),
        ("horse riding helmet", []),
        ("cracked tile", [("cracked tile", "tile")]),
        ("person lying down", [("person lying down", "person")]),
    ],
)
def test_a_class_has_a_description_only_where_its_name_is_more_than_a_name(name, expected):
    entity = read_class(ObjectClass(name), NounSource(), is_only_class=True)
    assert [(one.text, one.baseline) for one in entity.descriptions] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[A man] without [a hat] sits on [a bench]", "a man sits on a bench"),
        ("[a cat] that is not sleeping", "a cat"),
        ("[a cat] that is not on [the sofa]", "a cat"),
    ],
)
def test_what_is_negated_is_kept_from_the_image_text_model(text, expected):
    assert affirmed_text(parse_spans(*marked(text))) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("the sign that says Vesey St next to a car", ["Vesey St"]),
        ("a sign reading “No entry, thanks”", ["No entry, thanks"]),
        ("a mug with the words best dad on it", ["best dad"]),
        ("the bus that says Not in Service on the left", ["Not in Service"]),
        ("the word GLADYS", ["GLADYS"]),
        ("the Sign in button", ["Sign in"]),
        ("player number 7 and bus #42", ["7", "42"]),
        ("a girl reading a book", []),
        ("a woman says hello to a dog", []),
        ("number 3 from the left", []),
        ("the text on the sign", []),
        ("the red button", []),
        ("“a dog on a sofa”", []),
        ('"cat", "dog"', []),
        ("the boys' and girls' hats", []),
    ],
)
def test_what_is_written(caption, expected):
    assert [writing.text for writing in find_writings(caption)] == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a man in a shirt that says 我爱你", [("a man", ""), ("a shirt", "我爱你")]),
        ("a sign that says Hot Dogs above a door", [("a sign", "Hot Dogs"), ("a door", "")]),
        ("the word GLADYS", [("the word GLADYS", "GLADYS")]),
        ('a cup near the "Sign in" button', [("a cup", ""), ('the "Sign in" button', "Sign in")]),
    ],
)
def test_writing_names_no_thing_and_goes_to_its_phrase(similarity, caption, expected):
    assert [(caption[slice(*one.span)], one.writing) for one in similarity.read_caption(caption).entities] == expected


@pytest.mark.parametrize("part", ["handle", "lid", "screen", "left wheel", "hand", "edge", "faces"])
@pytest.mark.parametrize("wording", ["the {} of the truck", "find the {} of a red machine"])
def test_a_part_is_the_main_phrase_and_lies_on_its_whole(similarity, part, wording):
    query = similarity.read_caption(wording.format(part))
    main = query.entities[query.main]
    assert (main.text, [one.link for one in main.constraints]) == (f"the {part}", [Link.PART])


@pytest.mark.parametrize("caption", ["the owner of the dog", "the shadow of a tree", "a slice of the pizza"])
def test_not_every_of_names_a_part(similarity, caption):
    assert not any(entity.constraints for entity in similarity.read_caption(caption).entities)


@pytest.mark.parametrize(
    ("caption", "prompts"),
    [
        ("A drawing of a cat", ["cat"]),
        ("A close up of a pizza", ["pizza"]),
        ("give me the coordinates of the zebra", ["zebra"]),
        ("the drawing of a cat", ["drawing", "cat"]),
        ("A white with red striped bus", ["white with red striped bus"]),
    ],
)
def test_words_that_are_no_things_get_no_phrase(similarity, caption, prompts):
    assert [entity.prompt for entity in similarity.read_caption(caption).entities] == prompts
