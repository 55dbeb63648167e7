"""Puts a claim's rows to the real models."""

import numpy as np

from whycert.trees.claims.comparison import AlignedClaim
from whycert.trees.kernels.evaluation import decide, locate, outputs_of
from whycert.trees.model.arrays import Floats
from whycert.trees.results.claims import Example


def replayed(comparison: AlignedClaim, rows: Floats) -> list[Example] | None:
    """An example for each row of the claim's grid; or None if a real model contradicts our copy.

    Each must give our copy's labels, and every bit of its probabilities.
    """
    points, sides = locate(comparison.grid, rows), comparison.sides
    positions, probabilities = [decide(side.forest, points) for side in sides], list[Floats]()
    # Both rows of a pair go to the model in one call.
    for group in [range(len(sides))] if comparison.varied else ([at] for at in range(len(sides))):
        imported = sides[group[0]].imported
        own = np.concatenate([sides[at].own_rows(rows) for at in group])
        outputs = np.concatenate([outputs_of(sides[at].forest, points) for at in group])
        labels = imported.labels[np.concatenate([positions[at] for at in group])]
        theirs = imported.original.predict_proba(own)
        if (imported.original.predict(own) != labels).any():
            return None
        if (imported.original.link(outputs) != theirs).any():
            return None
        probabilities += np.split(theirs, len(group))

    domain, scored = comparison.domain, comparison.scored
    chosen = comparison.changes(points).argmax(axis=1) if len(scored) > 1 else [0] * len(rows)
    scores, features = [s.scores(points, scored) for s in sides], np.arange(len(domain.features))
    return [
        Example(
            names=domain.names,
            values=tuple(
                tuple(domain.decode(features, rows[line, side.places]))
                for side in (sides if comparison.varied else sides[:1])
            ),
            predictions=tuple(
                side.imported.label(own[line]) if side.imported.has_labels else float(made[line, 1])
                for side, own, made in zip(sides, positions, probabilities, strict=True)
            ),
            label=sides[0].imported.score_name(scored[place]),
            scores=tuple(float(own[line, place]) for own in scores),
            probabilities=tuple(
                float(own[line, side.imported.score_column(side.positions[scored[place]])])
                for side, own in zip(sides, probabilities, strict=True)
            ),
        )
        for line, place in enumerate(chosen)
    ]
