"""Does this box hold a point that meets a goal? `driver` is the way in.

The proofs rest on `branch_and_bound` with `propagation`, on `dual_search` with `dual_descent`,
`leaf_table` and `tabulation`, and on `restriction` and `rival_bounds`. The rest can change only the
speed.
"""
