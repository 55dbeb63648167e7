"""Twins of the searches for rules and lists of reasons."""

from itertools import combinations


def minimal_sets(width, is_enough):
    found = []
    for size in range(width + 1):
        for held in map(frozenset, combinations(range(width), size)):
            if not any(known <= held for known in found) and is_enough(held):
                found.append(held)
    return found


def held_by(reason):
    return frozenset(map(reason.domain.names.index, reason.features))
