"""`python -m whycert.checker FOLDER` checks the proofs that `whycert verify --proofs` kept."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from whycert.checker.files import Arrays, check
from whycert.checker.ranges import InvalidProofError, TooLargeError
from whycert.checker.statement import COST_LIMIT, Statement

_EXIT_CODES = {"rejected": 3, "not settled": 4}


def main(arguments: Sequence[str] | None = None) -> int:
    """Print a line for each proof, and return the exit code."""
    parser = argparse.ArgumentParser("python -m whycert.checker", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="folders of proofs, or single proofs")
    parser.add_argument("--show", action="store_true", help="print each proved statement in full")
    given, counts = parser.parse_args(arguments), Counter[str]()
    found = [sorted(path.glob("proof-*.npz")) if path.is_dir() else [path] for path in given.paths]
    if not all(found):
        parser.error("a folder holds no proof. Write some with `whycert verify --proofs FOLDER`.")
    for path in (path for paths in found for path in paths):
        try:
            statement, saved = check(path)
            status, lines = "confirmed", _in_words(statement, saved) if given.show else iter(())
        except InvalidProofError as fault:
            status, lines = "rejected", iter([f"{fault}."])
        except TooLargeError as excess:
            status, lines = "not settled", iter([f"{excess}."])
        counts[status] += 1
        print(f"{path.name!a}: {status}")
        sys.stdout.writelines(f"  {line}\n" for line in lines)
    print(", ".join(f"{count:,} {status}" for status, count in counts.items()))
    return next((code for status, code in _EXIT_CODES.items() if counts[status]), 0)


def _in_words(statement: Statement, saved: Arrays) -> Iterator[str]:
    """The statement, from the arrays that were checked. The title and the names are not checked."""
    yield f"Titled {_texts(saved, 'claim', 1)[0]!a}. There is no row where:"
    for model, winner, loser in statement.goals.tolist():
        yield f"label {winner} beats label {loser} in model-{saved['models'][model]}.npz"
    names = _texts(saved, "names", len(statement.starts))
    for first, second in statement.orders.tolist():
        yield f"feature {first} is at most feature {second}"
    yield from ["each of its costs adds up to at most 1"] * bool(len(statement.costs))
    for at, feature in enumerate(statement.features.tolist()):
        if at == statement.starts[feature]:
            yield f"feature {feature}, {names[feature]!a}, is one of (nan for missing):"
        costs = "".join(f", cost {cost / COST_LIMIT}" for cost in statement.costs[:, at])
        yield f"  option {at}: {statement.lows[at]} to {statement.highs[at]}{costs}"
    ends = statement.ranges[0].searchsorted(range(len(statement.charges) + 1))
    for at, (goal, table) in enumerate(statement.entries.T.tolist()):
        own = (statement.ranges[1:, ends[at] : ends[at + 1]].T - [0, 1]).tolist()
        yield f"table {table} allows options {own}, charging goal {goal} {statement.charges[at]}"


def _texts(saved: Arrays, name: str, count: int) -> list[str]:
    """So many short texts, however many or long a file's are."""
    given = saved[name].flat[:count] if name in saved else ()
    return [own[:200] for own in given] + [""] * count


if __name__ == "__main__":
    sys.exit(main())
