import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phrasebox.grounding.assignment import best_assignment


def total(nodes, edges, chosen):
    of_nodes = sum(nodes[node, choice] for node, choice in enumerate(chosen))
    return of_nodes + sum(scores[chosen[first], chosen[second]] for first, second, scores in edges)


@st.composite
def problems(draw):
    count, choices = draw(st.integers(1, 6)), draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    pairs = [pair for pair in rng.integers(count, size=(draw(st.integers(0, 14)), 2)).tolist() if pair[0] != pair[1]]
    return rng.random((count, choices)), [(*pair, rng.random((choices, choices))) for pair in pairs]


@given(problems())
def test_the_assignment_equals_brute_force(problem):
    nodes, edges = problem
    best = max(total(nodes, edges, chosen) for chosen in itertools.product(range(nodes.shape[1]), repeat=len(nodes)))
    assert np.isclose(total(nodes, edges, best_assignment(nodes, edges)), best)


@given(problems())
def test_the_fallback_cannot_be_improved_by_changing_one_phrase(problem):
    nodes, edges = problem
    chosen = best_assignment(nodes, edges, max_table=1)
    for node, choice in np.ndindex(nodes.shape):
        assert total(nodes, edges, [*chosen[:node], choice, *chosen[node + 1 :]]) <= total(nodes, edges, chosen) + 1e-9


def test_a_planted_answer_is_found_in_a_long_ring_and_in_a_dense_graph():
    rng = np.random.default_rng(0)
    for pairs in ([(node, (node + 1) % 500) for node in range(500)], list(itertools.combinations(range(30), 2))):
        planted = rng.integers(10, size=np.max(pairs) + 1)
        edges = [(first, second, rng.random((10, 10))) for first, second in pairs]
        for first, second, scores in edges:
            scores[planted[first], planted[second]] = 3
        assert best_assignment(rng.random((len(planted), 10)), edges) == planted.tolist()
