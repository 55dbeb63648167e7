"""Times claims about whole models with default budgets, and one of them against two peers.

The peers' part needs `pip install dtai-veritas ortools`.
"""

import resource
import time

import xgboost as xgb
from check_peers import GAP, by_cp_sat, by_veritas, trees_testing
from common import parser, read_set, report
from sklearn.ensemble import RandomForestClassifier

import whycert

# Each set's feature with two values, and its constraints. Lending does not record sex.
SETS = {
    "credit": ("sex", {"credit_limit": -1, "repay_status_": 1, "paid_amount_": -1}),
    "adult": ("sex", {"education_num": 1, "capital_": 1, "hours_per_week": 1}),
    "lending": ("term", {"annual_inc": -1, "int": 1, "dti": 1, "debt": 1, "revol": 1, "inq": 1}),
}


def load(folder, name):
    """Numbers only, so that every tool reads the same model: codes for text, medians for gaps."""
    X = read_set(folder / "tabular", name)
    y = X.pop("label")
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].astype("category").cat.codes
    feature = next(column for column in X if column.startswith(SETS[name][0]))
    return X.fillna(X.median()).astype(float), y, feature


def booster(trees, depth, **options):
    """XGBoost on one thread."""
    return xgb.XGBClassifier(
        n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1, **options
    )


def timed(call, *arguments, **options):
    """A call's result, and its seconds of CPU."""
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def cells(check, seconds):
    """A check's part of a line."""
    count, bounds = check.count, f"{check.worst:.3f} to {check.bound:.3f}"
    counted = f"{count.broken:,} of {count.counted:,}"
    return check.status, counted, f"{check.data_worst:.3f}", bounds, f"{seconds:.2f}"


def warm_up(folder):
    """Load or compile the kernels, for sums in float32 and in float64."""
    X, y, feature = load(folder, "credit")
    for model in (booster(100, 6), RandomForestClassifier(10, max_depth=6, random_state=0)):
        whycert.TreeExplainer(model.fit(X[:5000], y[:5000]), data=X).check_influence(feature)


def own_lines(folder, name):
    """Whycert's times on one set."""
    X, y, feature = load(folder, name)
    models = {
        "500 trees of depth 5": booster(500, 5),
        "800 trees of depth 8": booster(800, 8),
        "forest, 100 trees of depth 8": RandomForestClassifier(100, max_depth=8, random_state=0),
        "forest, 100 full trees": RandomForestClassifier(100, random_state=0),
    }
    for title, model in models.items():
        explainer = whycert.TreeExplainer(model.fit(X, y), data=X)
        yield (
            name,
            title,
            f"{feature}'s influence",
            *cells(*timed(explainer.check_influence, feature)),
        )

    signs = {c: sign for start, sign in SETS[name][1].items() for c in X if c.startswith(start)}
    model = booster(1000, 6, monotone_constraints=signs).fit(X, y)
    explainer = whycert.TreeExplainer(model, data=X)
    checks = [timed(explainer.check_monotone, c, increasing=sign > 0) for c, sign in signs.items()]
    statuses = ", ".join(sorted({check.status for check, _ in checks}))
    claim, seconds = f"{len(signs)} features are monotone", sum(own for _, own in checks)
    yield name, "1,000 monotone trees of depth 6", claim, statuses, "", "", "", f"{seconds:.2f}"

    first, second = (
        whycert.TreeExplainer(booster(100, 4, subsample=0.9, random_state=seed).fit(X, y), data=X)
        for seed in (0, 1)
    )
    yield (
        name,
        "two refits, 100 trees of depth 4",
        "agreement",
        *cells(*timed(first.check_agreement, second)),
    )


def peer_lines(folder, name, limit):
    """The greatest change that the feature can cause, to within 1%, by each tool."""
    X, y, feature = load(folder, name)
    explainer = whycert.TreeExplainer(model := booster(500, 5).fit(X, y), data=X.head(1))
    check, own = timed(explainer.check_influence, feature, at_most=0)
    yield name, "whycert", f"{check.worst:.3f} to {check.bound:.3f}", f"{own:.2f}", ""
    at = list(X).index(feature)
    for tool, solve in (("Veritas", by_veritas), ("CP-SAT", by_cp_sat)):
        trees, allowed = trees_testing(model, at), min(limit, 110 * own)
        (found, bound), seconds = timed(solve, trees, at, X.shape[1], allowed)
        if found > 1.001 * check.bound or bound < 0.999 * check.worst:
            raise SystemExit(f"{tool} contradicts whycert on {name}: {found} to {bound}.")
        over = "over " * (bound > (1 + GAP) * found)
        yield (
            name,
            tool,
            f"{found:.3f} to {bound:.3f}",
            f"{over}{seconds:.1f}",
            f"{over}{seconds / own:.0f}",
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    arguments.add_argument("--parts", nargs="+", default=["own", "peers"], choices=["own", "peers"])
    arguments.add_argument("--limit", type=float, default=40, help="seconds for each peer")
    given = arguments.parse_args()
    warm_up(given.data)
    if "own" in given.parts:
        header = ["Set", "Model", "Claim", "Status", "Rows that break it", "Worst in data"]
        lines = (line for name in given.sets for line in own_lines(given.data, name))
        report([*header, "Worst anywhere", "Seconds"], lines)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"\nPeak memory, with training: {peak:.2f} GB\n")
    if "peers" in given.parts:
        lines = (line for name in given.sets for line in peer_lines(given.data, name, given.limit))
        report(["Set", "Tool", "Greatest change", "Seconds", "Times whycert's"], lines)
