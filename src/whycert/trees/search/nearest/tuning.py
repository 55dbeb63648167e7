"""The nearest search's tuning constants. They affect its speed, and never what a proof is worth.

Work is counted in visits to nodes of trees.
"""

# Slices of work
FIRST_SLICE = 1_000_000  # Most rows are proved within it, and so never start a heuristic.
FIRST_FINDER_SLICE = 25_001  # Short, since with no limit on cost the greedy search often wins.
PROOF_PER_HEURISTIC = 8  # The proof gets this many times a heuristic's work: it finds rows too.
CALL_WORK = 3_000  # what starting a search from Python costs, so that a budget covers that time

# Rounds
FIRST_LIMIT = 1e-300  # admits only free changes, so the first round measures the cheapest other
GROWTH = (3.0, 1.8, 1.3)  # of the limit, by the last round's stage: hard rounds grow hard fast
STALL_WORK = 20_000_000  # With no better bound after this, a round's limit has risen too far,
STALL_RATIO = 1.35  # if it is this far above the bound: more than the least growth.
LOWERING_NODES = 1000  # A smaller subforest is quicker to search than to lower the limit for.
LOWERING_MARGIN = 1.1  # over the limit that the dual would refute: a little branching is cheap
LOWERING_PROGRESS = 1.15  # That limit must beat the lower bound by this, or the rounds would crawl.

# Memory
FIRST_NODES = 1 << 14  # enough for most rows, and still quick to allocate
KEPT_DUALS = 16  # for all threads together, at about 2 MB each
KEPT_STACK_SIZES, KEPT_STACKS = 4, 64  # of each size: one for each rival, at about 0.4 MB
MOST_DUAL_NODES = 1 << 19  # Past this, the dual's arrays outgrow the caches; the search branches.

# The subgradient method
MOMENTUM = 0.6  # the share of the last direction that is kept, which damps zigzagging
STEP_DECAY = 0.84  # shortens the steps after each one that does not lower the bound
TARGET_SHARE = 0.01  # Steps aim this share of the deficit below 0, or the bound would not cross it.
COST_SCALE = 5.0  # All features share the cost multiplier, so it must move faster than a literal's.
LEAST_MARGIN_WEIGHT = 0.01  # Updates multiply, so a weight of 0 would never recover.
FIRST_COST_SHARE = 0.6  # of the deficit: the cost multiplier, where there is none to inherit
PROGRESS = 0.5  # Branching does better once a window of steps fails to shrink the bound to this.
LEAST_WINDOW, WINDOW_GROWTH = 3.5, 0.6  # It grows with the root of the number of features to agree.
MOST_STEPS, MOST_STEP_WORK = 200, 4_000_000  # for one subproblem, which cannot pause for Ctrl-C

# Branching
UNORDERED_PRIORITY = 100.0  # The relaxation is loosest on categories, so they go first.

# Primal heuristics
LEAST_SHRINKING = 0.02  # of the way from a rounded solution to the lower bound, in L-infinity
DIVE_RATIO = 1.5  # of a dive's limit to the round's: solutions abound, and pruning still works
DIVE_GROWTH = 1.1  # raises that ratio after each dive, so that no two are the same
POOR_RATIO = 8  # An incumbent this far above a dive's limit has no neighbours worth searching.
NEIGHBOURHOOD_WORK = 300_000  # Many small ones improve an incumbent sooner than one large.
FIRST_FIXED_SHARE = 0.6  # of the incumbent's changes that a neighbourhood keeps
FIX_MORE, FIX_FEWER = 0.06, 0.03  # adapt that share until two neighbourhoods in three are finished
GREEDY_DETOUR = 1.5  # times the limit: the way to a cheap solution often leads through dear ones
GREEDY_RESTART = 1.05  # times the limit: restarts from slightly worse solutions escape local optima
WORK_BEFORE_WARM_START = 30_000_000  # Scanning the data is slow, so only hard rows do it.
WARM_START_WORK = 4_000_000  # for each row of the data, most of whose changes are needless
