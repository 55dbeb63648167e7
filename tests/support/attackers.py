"""Twins of the certificates: an attacker who tries everything, and the bound in plain loops."""

import math
from functools import cache
from itertools import combinations, product

import numpy as np


def winner(counts, threshold):
    if threshold is None:
        return counts.index(max(counts))
    return int(counts[1] >= threshold * sum(counts))


@cache
def can_win(untouched, target, given, others, threshold):
    """Whether `given` more votes, and `others` placed on other labels at will, elect the target."""
    for spread in product(range(others + 1), repeat=len(untouched) - 1):
        if sum(spread) == others:
            added = [*spread[:target], given, *spread[target:]]
            if winner([a + b for a, b in zip(untouched, added, strict=True)], threshold) == target:
                return True
    return False


def best_attack(masks, votes, labels, threshold, edits):
    """For each top, the fewest edits in it over all label-changing attacks; None without any.

    The attacker picks the edited features, the vote of every subset that holds one, and the ties.
    """
    features, fewest = masks.shape[1], None
    clean = winner(np.bincount(votes, minlength=labels).tolist(), threshold)
    appearances = np.maximum(masks.sum(axis=0), 1)
    for edited in combinations(range(features), edits):
        touched, is_edited = masks[:, edited].any(axis=1), np.isin(range(features), edited)
        reach = int(touched.sum())
        untouched = tuple(np.bincount(votes[~touched], minlength=labels).tolist())
        choices = np.arange(2**reach)[:, None] >> np.arange(reach) & 1
        for target in set(range(labels)) - {clean}:
            wins = [can_win(untouched, target, n, reach - n, threshold) for n in range(reach + 1)]
            chosen = choices[np.array(wins)[choices.sum(axis=1)]]
            if len(chosen):
                hits = chosen @ masks[touched] + masks[~touched & (votes == target)].sum(axis=0)
                # Small whole numbers: unequal shares differ by far more than this tie-break.
                ranked = np.argsort(is_edited * 1e-9 - hits / appearances, axis=1)
                caught = is_edited[ranked].cumsum(axis=1).min(axis=0)
                fewest = caught if fewest is None else np.minimum(fewest, caught)
    return None if fewest is None else fewest.tolist()


def plain_rivals(masks, votes, labels, threshold, edits):
    """The exact-votes bound, with no pruning, bits or shortcuts."""
    (total, features), found = masks.shape, None
    clean = winner(np.bincount(votes, minlength=labels).tolist(), threshold)
    appearances = masks.sum(axis=0)
    for edited in combinations(range(features), edits):
        touched = masks[:, edited].any(axis=1)
        untouched = np.bincount(votes[~touched], minlength=labels)
        for target in set(range(labels)) - {clean}:
            if threshold is None:
                beaten = [untouched[c] + (c < target) for c in range(labels) if c != target]
                needed = max(*beaten, math.ceil((total + target) / labels))
            else:
                reached = math.ceil(threshold * total)
                needed = reached if target else total - reached + 1
            if (slack := touched.sum() - max(0, needed - untouched[target])) < 0:
                continue
            found = found or [0] * edits
            reach = masks[touched | (votes == target)].sum(axis=0)
            for size in range(1, edits + 1):
                for group in combinations(edited, size):
                    held = masks[:, group].sum(axis=1)
                    cost = sum(max(0, (held > j).sum() - slack) for j in range(size))
                    ahead = reach * appearances[list(group)].sum() >= cost * appearances
                    count = int(np.delete(ahead, edited).sum())
                    found[edits - size] = max(found[edits - size], count)
    return found and tuple(found)
