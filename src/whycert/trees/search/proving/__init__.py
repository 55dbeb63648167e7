"""The search that writes proofs. The checker holds its open boxes, so nothing rests on it."""
