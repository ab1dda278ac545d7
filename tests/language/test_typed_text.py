"""How typed text and class names are read. benchmarks/behaviour.py scores the same kinds on photos."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebox import ObjectClass, PhraseboxError
from phrasebox.language.entities import one_of
from phrasebox.scoring.prompts import graph_texts
from phrasebox.values.query import Place


@pytest.fixture(scope="module")
def parse(each_model):
    return each_model.read_caption


def phrases(query):
    """The main phrase has a *, and a negated one a ~."""
    marks = ["~" if entity.negated else "*" * (index == query.main) for index, entity in enumerate(query.entities)]
    return [mark + query.caption[slice(*entity.span)] for mark, entity in zip(marks, query.entities, strict=True)]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("is there a cat?", ["*a cat"]),
        ("segment the cat", ["*the cat"]),
        ("What colour is the cat?", ["*the cat"]),
        ("Please draw a box around the giraffe", ["*the giraffe"]),
        ("locate the cat in the image", ["*the cat"]),
        ("who is cutting the pizza?", ["*who", "the pizza"]),
        ("draw a box around the box", ["*the box"]),
        ("the picture on the wall", ["*the picture", "the wall"]),
        ("clock on table", ["*clock", "table"]),
        ("black and white dog", ["*black and white dog"]),
        ("a salt and pepper shaker", ["*a salt and pepper shaker"]),
        ("ham and cheese pizza", ["*ham and cheese pizza"]),
        ("dog and tennis ball", ["*dog", "tennis ball"]),
        ("lady green scarf", ["*lady", "green scarf"]),
        ("a baby blue shirt", ["*a baby blue shirt"]),
        ("dog + cat", ["*dog", "cat"]),
        ("1. dog 2. cat", ["*dog", "cat"]),
        ("dog not cat", ["*dog", "~cat"]),
        ("not the dog but the cat", ["~the dog", "*the cat"]),
        ("all animals except the dog", ["*all animals", "~the dog"]),
        ("man not riding a horse", ["*man", "~a horse"]),
        ("the cat that is not on the sofa", ["*the cat", "the sofa"]),
        ("a rider without a helmet or a scarf rides a bike", ["*a rider", "~a helmet", "~a scarf", "a bike"]),
        ("a man with no shirt and a dog", ["*a man", "~no shirt", "a dog"]),
        ("a girl who isn't wearing a hat", ["*a girl", "~a hat"]),
        ("a dog not far from a tree", ["*a dog", "a tree"]),
    ],
)
def test_what_is_asked_for_and_what_is_negated(parse, caption, expected):
    assert phrases(parse(caption)) == expected


def test_a_things_verb_is_no_part_of_its_phrase(parse):
    """Captions are about people and dogs, so the finder has seen few verbs after any other noun."""
    things = ["A spoon", "the ladder", "An old kettle", "the wallet", "A bench", "a yellow crate"]
    verbs = ["lies", "stands", "hangs", "rests", "falls", "swings"]
    places = ["to the right of the cup", "behind a door", "near the wall"]
    statements = {f"{thing} {verb} {place}": thing for thing, verb, place in itertools.product(things, verbs, places)}
    misread = [text for text, thing in statements.items() if phrases(parse(text))[0] != f"*{thing}"]
    assert len(misread) <= 0.05 * len(statements), misread


def test_a_text_may_open_with_a_verb_and_name_nothing(parse):
    words = itertools.product(["is", "are", "was"], ["waiting", "jumping", "smiling"], ["", "slowly", "outside"])
    misread = [text for text in map(" ".join, words) if parse(text).entities]
    assert len(misread) <= 1, misread


def test_a_no_parking_sign_is_not_negated(parse):
    assert not any(entity.negated for entity in parse("a man near a no parking sign").entities)


@pytest.mark.parametrize("request_text", ["is there a cup?", "could you find a cup for me", "a cup in this photo"])
def test_a_requests_words_do_not_move_the_box(model, coffee, request_text):
    assert model.ground(coffee, request_text).phrases[0].box == model.ground(coffee, "a cup").phrases[0].box


@pytest.mark.parametrize(
    ("caption", "place"),
    [
        ("the second woman from the left", Place(("left",), 2)),
        ("3rd woman from right", Place(("right",), 3)),
        ("third from the left", Place(("left",), 3)),
        ("from left to right, the fourth jar", Place(("left",), 4)),
        ("the second largest dog", Place(("big",), 2)),
        ("the zebra in the middle", Place(("middle",))),
        ("the donut in the bottom-left corner", Place(("bottom", "left"))),
        ("the upper-right window", Place(("top", "right"))),
        ("a top hat", None),
        ("the first aid kit", None),
        ("a dog right behind a man", None),
        ("the dog to the left of the man", None),
        ("a girl looks to the left", None),
    ],
)
def test_places(parse, caption, place):
    assert parse(caption).entities[0].place == place


@pytest.mark.parametrize(
    ("caption", "category", "count", "is_every"),
    [
        ("every bird", "bird", None, True),
        ("each of the red cups", "red cup", None, True),
        ("everybody", "person", None, True),
        ("count the cats", "cat", None, True),
        ("how many sheep are there?", "sheep", None, True),
        ("14 donuts", "donut", 14, False),
        ("twenty-one birds", "bird", 21, False),
        ("wine glasses", "wine glass", None, False),
        ("sunglasses", "sunglasses", 1, False),
        ("some sheep", "sheep", None, False),
        ("a rubber band", "rubber band", 1, False),
        ("a marching band", "person", None, False),
        ("a parking lot", "parking lot", 1, False),
        ("an orange", "orange", 1, False),
    ],
)
def test_category_and_number(parse, caption, category, count, is_every):
    (entity,) = parse(caption).entities
    assert (one_of(entity), entity.count, entity.is_all) == (category, count, is_every)


def test_a_colour_that_is_worn_is_no_fruit(parse):
    assert graph_texts(parse("a man in orange").entities[1])[1] == "orange shirt"
    assert graph_texts(parse("a man holds an orange").entities[1])[1] == "orange"


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        *(
            (name, "person, without helmet")
            for name in "no-helmet|no_helmet|NoHelmet|without helmet|person w/o helmet|person (no helmet)".split("|")
        ),
        ("helmetless person", "person, without helmet"),
        ("NO-Hardhat", "person, without hardhat"),
        ("person missing a helmet", "person, without a helmet"),
        ("with_mask", "person, with mask"),
        ("non-dog animal", "animal, not dog"),
        ("car that is not red", "car, not red car"),
        ("Worker in a yellow vest but no helmet", "worker, with a yellow vest, without helmet"),
        ("man who is not wearing a hat or gloves", "man, without a hat, without gloves"),
        ("woman in a black and white dress", "woman, with a black and white dress"),
        ("cup on table", "cup, on or by table"),
        ("dog on the left", "dog"),
        ("glass_(drink_container)", "glass"),
        ("pottedplant", "pottedplant; or potted plant"),
        ("Cabinet/shelf", "cabinet; or shelf"),
        ("donuts", "donut"),
        ("doughnut", "donut"),
        *(
            (name, name)
            for name in (
                "hot dog|black and white cat|bottle of wine|horse riding helmet|clip on tie|slip on shoe|built in oven"
                "|jack in the box|no parking sign|no entry|non-stick pan|wireless mouse|sleeveless shirt|platelet"
            ).split("|")
        ),
    ],
)
def test_class_names(similarity, name, reading):
    assert similarity.explain([name]) == [reading]


def test_remarks_are_kept_where_they_alone_tell_two_classes_apart(similarity):
    assert similarity.explain(["bat_(animal)", "bat_(baseball)"]) == ["animal bat", "baseball bat"]


PARTS = "no non not without with in on and of the a dog helmet left less - _ ( ) / , . 3 é w/o".split()


@given(st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(["", " "])).map("".join), min_size=1, max_size=8))
def test_any_name_is_read_or_refused_clearly(model, coffee, parts):
    try:
        (phrase,) = model.detect(coffee, [ObjectClass("".join(parts))], threshold=0).phrases
    except PhraseboxError:
        return
    assert phrase.text == "".join(parts)
    assert 0 <= phrase.score <= 1
