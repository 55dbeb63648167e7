"""The proof search's tuning constants. They affect a proof's size, and never what it is worth."""

CHECKER_WORK = 6  # visits to nodes that take as long as one unit of the checker's work

# A box costs the checker more than many rounds of descent do, so these run longer than the dual's.
ROUNDS_A_RUN, PROGRESS = 3, 0.9  # Another run follows one that shrank the slack to this share.
FIRST_ROUNDS = 12  # at least, for the first box: it has no multipliers or prices to inherit
MOST_ROUNDS = 60  # for one box, which cannot pause for Ctrl-C

FIRST_WEIGHT = 256.0  # of a goal: it leaves room to fall, and for fractions of a unit of margin
# A weight or a price is multiplied or divided by 1 plus its stride.
FIRST_STRIDE, STRIDE, LEAST_STRIDE = 0.5, 0.15, 0.02  # in the first box, in others, and ever
STRIDE_GROWTH, STRIDE_DECAY = 1.2, 0.5  # the usual ones of resilient propagation

FLOOR_SHARE = 0.7  # A floor is cut if the floors' gaps make up this share of the slack.
LEAST_FLOOR_PART = 10  # Each half gets at least one such part of a floor's options.
# Where a member's sum lies outside its floor's range, its weight moves by this stride. Below the
# range, it also starts this many times as high.
OUTSIDE_STRIDE, BELOW_FACTOR = 0.1, 1.5
MOST_WEIGHT_CHANGE = 3, 16  # of a member, from one box to the next: a factor, and then a term
