"""The feasibility search's tuning constants. They affect speed and memory, and never a proof."""

# Sharing out the work
FIRST_SLICE = 10_000  # Most questions are settled within it, and it outweighs a call from Python.
SEARCH_PER_ASCENT = 8  # Refutations take most of the time, and the ascent cannot help with those.
WARM_START_PASSES = 4  # over the trees: an earlier witness is a move or two from a new one, or far
# The dual search takes over after this many passes over the first subforest, divided by the number
# of free features. Its table is costly to build, and the plain bound weakens as features are freed.
PASSES_BEFORE_DUAL = 400
WORK_A_FOREST_NODE = 2  # in restricting a forest, whose nodes are seldom in the processor's cache

# Plain branch and bound
FIRST_NODES = 1 << 15  # of a stack or restriction: under 1 MB, and enough for most boxes
DEPTH_DISCOUNT = 0.5  # A split counts half as much as its parent, since half as much reaches it.

# Dual branch and bound
MOST_ENTRIES = 1 << 20  # of a leaf table. Do not raise it far: it also keeps sums within 64 bits.
ENTRIES_A_NODE = 8  # the first guess at a table's size: a leaf has a few for each feature above it
WORK_AN_ENTRY = 16  # Building a table is given up beyond this, so that it never outlasts a slice.
MOST_ROUNDS = 8  # of block updates in one box: they converge slowly, and branching gains more
LEAST_ROUND_GAIN = 2  # Another round follows one that divided the slack by more than this.
UNITS_A_WEIGHT = 1 << 17  # of a tree's spread: weights are small, since they divide whole units
READS_A_WORK_UNIT = 4  # of a leaf or a position: these are scanned in order, unlike a tree's nodes

# Coordinate ascent
LEAST_GAIN = 1e-9  # A smaller gain may be rounding in the running sums, and could cause cycles.
PERTURBATION_MOVES = 3  # random moves at a local maximum: the next sweep would undo a single one
KEPT_WITNESSES = 32  # to restart from: one row's boxes overlap, and so have the same local maxima
APPROACH_ROUNDS = 4  # of moving a slab's witness towards the origin: later ones gain a cell or two
