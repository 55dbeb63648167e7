"""Principal factors: exact Shapley values of the raw score, and how much a few of them carry."""
