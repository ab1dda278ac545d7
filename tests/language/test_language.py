import re

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from phrasebox import PhraseboxError
from phrasebox.language.inflection import plural, singular
from phrasebox.language.parser import parse_spans


@pytest.fixture(scope="module")
def parse(each_model):
    return each_model.read_caption


def texts(query):
    return [query.caption[slice(*entity.span)] for entity in query.entities]


def marked(text):
    """The query of a caption whose phrases are in brackets."""
    found = enumerate(re.finditer(r"\[.*?\]", text))
    return parse_spans(re.sub(r"[\[\]]", "", text), [(m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in found])


def links(query):
    return [(relation.subject, relation.predicate, relation.object) for relation in query.relations]


@pytest.mark.parametrize(
    ("caption", "phrases"),
    [
        ("a bus, a tram and a minibus", ["a bus", "a tram", "a minibus"]),
        ("gloves, boots, a scarf", ["gloves", "boots", "a scarf"]),
        ("cup . spoon . saucer", ["cup", "spoon", "saucer"]),
        ("ladder\nbucket; paint roller", ["ladder", "bucket", "paint roller"]),
        ("a crêpe stall 🎉 and a dog", ["a crêpe stall", "a dog"]),
        ("“a dog” and “a cat”", ["a dog", "a cat"]),
        ("A St. Bernard sleeps. Two boys wave at the camera!", ["A St. Bernard", "Two boys"]),
        ("the dog on the far right", ["the dog"]),
        ("far left", ["far left"]),
        ("where is the toaster?", ["the toaster"]),
        ("the camera", ["the camera"]),
        ("is running quickly", []),
        ("?! 🎉", []),
    ],
)
def test_phrases_are_found(parse, caption, phrases):
    assert texts(parse(caption)) == phrases


def test_repeated_words_get_their_own_spans(parse):
    assert [entity.span for entity in parse("a fire truck behind a truck").entities] == [(0, 12), (20, 27)]


@pytest.mark.parametrize(
    "caption",
    [
        "A girl in a man's hat feeds two goats.",
        "A girl in a man 's hat feeds two goats .",
        "A GIRL IN A MAN’S HAT FEEDS TWO GOATS",
        "girl  in  man's hat\tfeeds two goats",
    ],
)
def test_typed_text_reads_like_data_set_text(parse, caption):
    query = parse(caption)
    assert [(entity.noun, entity.type) for entity in query.entities] == [
        ("girl", "people"),
        ("hat", "clothing"),
        ("goats", "animals"),
    ]
    assert links(query) == [(0, "in", 1), (0, "feeds", 2)]


@pytest.mark.parametrize("glue", [". ", " and ", " "])
def test_the_end_of_a_long_text_is_read(parse, glue):
    caption = glue.join(["a tall man walks slowly past the old stone wall"] * 60) + " under a yellow kite"
    assert texts(parse(caption))[-1] == "a yellow kite"


@pytest.mark.parametrize(
    ("caption", "cause"),
    [
        (" \n", "empty"),
        (None, "string"),
        ("a dog " * 2000, "limit is 10,000"),
        ("a dog, " * 501, "limit is 500"),
        (" and ".join(["a man"] * 250) + " hold " + " and ".join(["a cup"] * 250), "relations; the limit is 5,000"),
        ("Zwei Hunde spielen", "English"),
        ("Deux chiens jouent", "English"),
        ("Dwa psy bawią się w ogrodzie", "English"),
        ("Secangkir kopi di atas meja", "English"),
        ("a \ud800 dog", "Unicode"),
        ("一只狗", "English"),
        ("собака на пляже", "English"),
        ("un perro en la playa", "English"),
        ("un perro negro", "English"),
        ("un chien noir", "English"),
        ("um cachorro preto", "English"),
        ("il gatto nero", "English"),
        ("ein Hund mit einem Ball", "English"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_captions_are_refused(parse, caption, cause):
    with pytest.raises(PhraseboxError, match=cause):
        parse(caption)


@pytest.mark.parametrize(
    "caption",
    [
        "a sign that says 禁止",
        "a plate of chili con carne",
        "an El Camino",
        "die",
        "le t pizza",
        "tikka masala",
        "a chicken tikka masala",
        "giant sequoia sapling",
        "a shiba inu puppy",
        "pork tonkotsu ramen",
        "Des Moines",
        "zucchini, kohlrabi, rutabaga",
    ],
)
def test_english_with_foreign_words_is_read(parse, caption):
    assert parse(caption).caption == caption


@pytest.mark.parametrize("spans", [[(0, 9)], [(-1, 3)], [(3, 3)], [(0.0, 3)], [0, 3], [(0, 1, 2)], "ab", [(1, 2)]])
def test_bad_spans_are_refused(spans):
    with pytest.raises(PhraseboxError, match="span"):
        parse_spans("a dog", spans)


@pytest.mark.parametrize(
    ("text", "expected", "main"),
    [
        ("[a cat] and [a dog] lie on [a rug]", [(0, "lie on", 2), (1, "lie on", 2)], 0),
        ("[a boy] with [a hat] and [a scarf]", [(0, "with", 1), (0, "with", 2)], 0),
        ("[a boy] waves at [a man] in [a coat]", [(0, "waves at", 1), (1, "in", 2)], 0),
        ("[a boy] holds [a cup] while [a girl] is eating [a pear]", [(0, "holds", 1), (2, "eating", 3)], 0),
        ("In [a park], [a man] flies [a kite]", [(1, "in", 0), (1, "flies", 2)], 1),
        ("[the woman]'s [umbrella]", [(0, "has", 1)], 1),
        ("[the dog] to the left of [the man]", [(0, "to the left of", 1)], 0),
        ("[a man] is not wearing [a tie]", [(0, "not wearing", 1)], 0),
        ("[a man] sleeps. [a girl] waves. [red boots]. [long hair].", [(1, "wear", 2), (1, "have", 3)], 0),
        ("[a man], [gloves], [boots]", [], 0),
    ],
)
def test_relations_and_the_main_phrase(text, expected, main):
    query = marked(text)
    assert (links(query), query.main) == (expected, main)


def test_given_spans_keep_their_order_and_may_overlap():
    query = parse_spans("A girl feeds two goats", [(13, 22), (0, 6), (17, 22)])
    assert texts(query) == ["two goats", "A girl", "goats"]
    assert [entity.type for entity in query.entities] == ["animals", "people", "animals"]
    assert (links(query), query.main) == ([(1, "feeds", 0)], 1)


@pytest.mark.parametrize(
    ("text", "count", "places"),
    [
        ("[three pears]", 3, ""),
        ("[the 2 sheep] in front", 2, "front"),
        ("[a group of firemen]", None, ""),
        ("[blue jeans]", 1, ""),
        ("[a bus] second from the left", 1, "left second"),
        ("[the largest glass]", 1, "big"),
        ("[a tank top]", 1, ""),
        ("[a dog] to the left of [a man]", 1, ""),
    ],
)
def test_number_and_place(text, count, places):
    entity = marked(text).entities[0]
    assert (entity.count, entity.place_hints) == (count, set(places.split()))


PARTS = st.sampled_from(
    "a the dog man hats left of in with and , . 's who is wearing while he it 🎉 é - 3 there".split()
)
CAPTIONS = st.lists(PARTS | st.text(max_size=3), min_size=1, max_size=14).map(" ".join)


def check_consistent(query):
    for entity in query.entities:
        assert 0 <= entity.span[0] < entity.span[1] <= len(query.caption)
        assert sum(set(entity.words) <= set(passage) for passage in query.passages) == 1
    for relation in query.relations:
        assert relation.predicate
        assert relation.subject != relation.object
        assert {relation.subject, relation.object} <= set(range(len(query.entities)))
    assert query.main in (range(len(query.entities)) if query.entities else [None])


@given(CAPTIONS, st.data())
def test_any_text_and_spans_give_a_consistent_graph_or_a_clear_error(parse, caption, data):
    spans = data.draw(st.lists(st.lists(st.integers(0, len(caption)), min_size=2, max_size=2).map(sorted), max_size=4))
    for attempt in (lambda: parse(caption), lambda: parse_spans(caption, spans)):
        try:
            query = attempt()
        except PhraseboxError:
            continue
        check_consistent(query)


@pytest.mark.parametrize(
    "pair",
    ["pie pies", "puppy puppies", "lens lenses", "canvas canvases", "menu menus", "shoe shoes", "knife knives"],
)
def test_a_noun_goes_to_its_plural_and_back(pair):
    one, several = pair.split()
    assert (plural(one), singular(several), singular(one)) == (several, one, one)


def test_a_noun_that_only_looks_plural_names_one_thing():
    query = marked("[a canvas], [the ramen] and [a thermos] by [the bookshelves] and [some kiwis]")
    assert [entity.count for entity in query.entities] == [1, 1, 1, None, None]
    assert singular(query.entities[3].noun) == "bookshelf"


_AWKWARD = "of the a two left back no and glasses group each 's , orange in without third from other".split()


@given(st.lists(st.sampled_from(_AWKWARD), min_size=1, max_size=5))
@example(["the", "back", "of"])
def test_any_span_has_a_prompt_for_the_rescoring_head(words):
    text = " ".join(words)
    assume(words[0] not in (",", "'s"))
    (entity,) = parse_spans(text, [(0, len(text))]).entities
    named = {word.removesuffix("'s") for word in entity.prompt.replace(",", " ").split()}
    assert named & {*words, *map(singular, words), "thing", "person", "glass"}
