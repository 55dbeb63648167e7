"""How much work one row's question may spend on going through the training data."""

from whycert.trees.search.budget import Budget

# However small the budget, a scan gets this much: about a tenth of a second, which covers most
# tables. A search that was cut short can then still show a row from the data.
LEAST_SCAN_WORK = 10_000_000


def scan_work(budget: Budget) -> int:
    """Half of the work that is left, so that a huge table leaves some for the search."""
    return LEAST_SCAN_WORK if budget.interrupted else max(budget.left // 2, LEAST_SCAN_WORK)
