"""Choosing an unrelated subset: a minimum vertex cover of the graph of related pairs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

type _Graph = dict[int, set[int]]

# The search is exponential at worst. Families larger than this are first cut down greedily.
_EXACT_FAMILY = 40


def people_to_remove(
    pairs: Iterable[tuple[int, int]], merit: Sequence[float], protected: Collection[int] = ()
) -> set[int]:
    """Return the fewest people whose removal leaves no related pair.

    Args:
        pairs: The related pairs, as row numbers.
        merit: A score per person. Of equally small sets, that with the lowest total is removed.
        protected: People who are never removed, even if related to each other.

    >>> people_to_remove([(0, 2), (1, 2), (3, 4)], merit=[0, 0, 9, 1, 2]) == {2, 3}
    True
    """
    graph = _graph(pairs)
    safe = set(protected) & set(graph)
    removed = {other for person in safe for other in graph[person]} - safe
    waiting = _families(graph, set(graph) - safe - removed)
    while waiting:
        family = waiting.pop()
        if len(family) <= _EXACT_FAMILY:
            removed |= family - _most_unrelated(graph, family, merit)
            continue
        degrees = {person: len(graph[person] & family) for person in family}
        # Keeping someone with a single relative is never worse than keeping that relative.
        ends = [person for person in family if degrees[person] == 1]
        suspects = graph[min(ends)] & family if ends else family
        busiest = max(suspects, key=lambda person: (degrees[person], -merit[person], person))
        removed.add(busiest)
        waiting += _families(graph, family - {busiest})
    for person in sorted(removed, key=lambda person: -merit[person]):
        if graph[person] <= removed:
            removed.remove(person)
    return removed


def families(pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The groups that related pairs connect, in order.

    >>> families([(4, 3), (0, 2), (1, 2)])
    [[0, 1, 2], [3, 4]]
    """
    graph = _graph(pairs)
    return sorted(map(sorted, _families(graph, graph)))


def _graph(pairs: Iterable[tuple[int, int]]) -> _Graph:
    graph: _Graph = defaultdict(set)
    for first, second in pairs:
        graph[first].add(second)
        graph[second].add(first)
    return graph


def _families(graph: _Graph, people: Iterable[int]) -> list[frozenset[int]]:
    """Return the connected components of the subgraph on `people`."""
    unseen, groups = set(people), []
    while unseen:
        family = [unseen.pop()]
        for person in family:
            found = graph[person] & unseen
            unseen -= found
            family += found
        groups.append(frozenset(family))
    return groups


def _most_unrelated(
    graph: _Graph, family: frozenset[int], merit: Sequence[float]
) -> frozenset[int]:
    """Return a maximum independent set of one family, by memoised branching."""

    def worth(people: frozenset[int]) -> tuple[int, float, int]:
        return len(people), sum(merit[person] for person in sorted(people)), -sum(people)

    @cache
    def best(people: frozenset[int]) -> frozenset[int]:
        if len(parts := _families(graph, people)) != 1:
            return frozenset().union(*map(best, parts))
        pivot = max(people, key=lambda person: (len(graph[person] & people), person))
        others = people - {pivot}
        return max(best(others), best(others - graph[pivot]) | {pivot}, key=worth)

    return best(family)
