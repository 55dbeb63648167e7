"""What every search kernel tells its driver."""

FOUND = 0  # a point that meets the goal
REFUTED = 1  # a proof that there is none
OPEN = 2  # neither: it takes branching, or another method, to settle the question
PAUSED = 3  # The slice of work is done.
NEEDS_NODES = 4  # The arrays that hold subforests are full.
NEEDS_LEVELS = 5  # The stack is full.
OUT_OF_MEMORY = 6  # from a `Workspace`, in place of those two: the arrays may not grow

WORK = 0  # where a kernel's `state` array counts the work done so far
