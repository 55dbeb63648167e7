"""The internal form of a tree ensemble. It needs only NumPy, so that a checker can load it."""
