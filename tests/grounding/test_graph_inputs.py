import pytest

from phrasebox.grounding.graph_inputs import parts_of
from phrasebox.language.parser import parse_spans
from tests.support.made_up import marked


@pytest.mark.parametrize("glue", [". ", " near ", ", "])
def test_a_long_query_is_cut_into_small_parts_that_hold_each_phrase_once(glue):
    query = parse_spans(*marked(glue.join(["[a man] holds [a cup] over [a dog]"] * 30)))
    parts = list(parts_of(query))
    assert sorted(index for part_indices, _ in parts for index in part_indices) == list(range(90))
    for part_indices, part in parts:
        assert len(part.entities) <= 32
        assert sum(map(len, part.passages)) < 160
        assert all(any(set(one.words) <= set(passage) for passage in part.passages) for one in part.entities)
        kept = {(part_indices[link.subject], link.predicate, part_indices[link.object]) for link in part.relations}
        assert kept == {
            (link.subject, link.predicate, link.object)
            for link in query.relations
            if {link.subject, link.object} <= set(part_indices)
        }
