"""Structured prediction (eq. 12): one candidate for each phrase, so that node and edge scores sum to the most."""

from collections.abc import Sequence

import numpy as np

Edge = tuple[int, int, np.ndarray]
"""Subject, object, and the (K, K) scores of their pairs of candidates."""

_MAX_TABLE = 100_000
_MAX_SWEEPS = 10


def best_assignment(node_scores: np.ndarray, edges: Sequence[Edge], max_table: int = _MAX_TABLE) -> list[int]:
    """The candidate of each of the (N, K) phrases.

    It is exact wherever variable elimination needs no table over `max_table` entries: on every forest, in O(N·K²), and
    on graphs with few cycles. On denser graphs it solves a spanning forest and then improves one phrase at a time.
    """
    order = _elimination_order(len(node_scores), edges, node_scores.shape[1], max_table)
    if order is not None:
        return _eliminate(node_scores, edges, order)
    start = best_assignment(node_scores, _spanning_forest(len(node_scores), edges), node_scores.shape[1] ** 2)
    return _improve(node_scores, edges, start)


def _elimination_order(count: int, edges: Sequence[Edge], choices: int, max_table: int) -> list[int] | None:
    """Fewest neighbours first, or None where a table would be too large."""
    neighbours: dict[int, set[int]] = {node: set() for node in range(count)}
    for first, second, _ in edges:
        neighbours[first].add(second)
        neighbours[second].add(first)
    order = []
    while neighbours:
        node = min(neighbours, key=lambda other: len(neighbours[other]))
        around = neighbours.pop(node)
        if len(around) > 1 and choices ** (len(around) + 1) > max_table:
            return None
        for other in around:
            neighbours[other] = (neighbours[other] | around) - {node, other}
        order.append(node)
    return order


def _eliminate(node_scores: np.ndarray, edges: Sequence[Edge], order: list[int]) -> list[int]:
    """Bucket elimination. A table's axes are in the order of elimination, and it waits in its first node's bucket."""
    turn = {node: position for position, node in enumerate(order)}
    buckets: dict[int, list[tuple[list[int], np.ndarray]]] = {node: [([node], node_scores[node])] for node in order}
    for first, second, scores in edges:
        scope, table = ([first, second], scores) if turn[first] < turn[second] else ([second, first], scores.T)
        buckets[scope[0]].append((scope, table))
    decisions = []
    for node in order:
        scope = sorted({other for part, _ in buckets[node] for other in part}, key=turn.__getitem__)
        total = np.zeros([node_scores.shape[1]] * len(scope))
        for part, table in buckets[node]:
            total += table[tuple(slice(None) if other in part else None for other in scope)]
        decisions.append((node, scope[1:], total.argmax(axis=0)))
        if scope[1:]:
            buckets[scope[1]].append((scope[1:], total.max(axis=0)))
    chosen = [0] * len(order)
    for node, rest, best in reversed(decisions):
        chosen[node] = int(best[tuple(chosen[other] for other in rest)])
    return chosen


def _spanning_forest(count: int, edges: Sequence[Edge]) -> list[Edge]:
    """Kruskal's algorithm, taking first the edges whose scores differ most."""
    tree_of = np.arange(count)
    kept = []
    for first, second, scores in sorted(edges, key=lambda edge: -np.ptp(edge[2])):
        if tree_of[first] != tree_of[second]:
            tree_of[tree_of == tree_of[second]] = tree_of[first]
            kept.append((first, second, scores))
    return kept


def _improve(node_scores: np.ndarray, edges: Sequence[Edge], chosen: list[int]) -> list[int]:
    """Iterated conditional modes, which never lowers the total."""
    incident: list[list[tuple[int, np.ndarray]]] = [[] for _ in chosen]
    for first, second, scores in edges:
        incident[first].append((second, scores))
        incident[second].append((first, scores.T))
    for _ in range(_MAX_SWEEPS):
        before = list(chosen)
        for node, around in enumerate(incident):
            chosen[node] = int((node_scores[node] + sum(scores[:, chosen[other]] for other, scores in around)).argmax())
        if chosen == before:
            break
    return chosen
