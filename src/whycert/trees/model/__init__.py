"""The internal form of a tree ensemble."""
