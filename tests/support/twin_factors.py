"""Shapley values by enumeration of all coalitions. Nothing here uses whycert."""

import math
from itertools import product

import numpy as np
import pandas as pd


def mixed(row, references, taken):
    """The reference rows, each with the row's values in some columns. The row is a table of one."""
    if not isinstance(references, pd.DataFrame):
        return np.where(np.isin(np.arange(references.shape[1]), list(taken)), row, references)
    copies = row.iloc[[0] * len(references)].set_axis(references.index)
    return references.assign(**{name: copies[name] for name in taken})


def by_enumeration(score, row, references, players):
    """The value of each player, which is a list of columns, in the game of the mean score."""
    count = len(players)
    coalitions = list(product([False, True], repeat=count))
    tables = [
        mixed(
            row, references, [c for own, on in zip(players, held, strict=True) if on for c in own]
        )
        for held in coalitions
    ]
    table = pd.concat(tables) if isinstance(references, pd.DataFrame) else np.concatenate(tables)
    means = np.asarray(score(table), float).reshape(len(coalitions), -1).mean(axis=1)
    worth, values = dict(zip(coalitions, means, strict=True)), np.zeros(count)
    for held, player in product(coalitions, range(count)):
        if not held[player]:
            joined = (*held[:player], True, *held[player + 1 :])
            values[player] += (
                (worth[joined] - worth[held]) / count / math.comb(count - 1, sum(held))
            )
    return values
