"""Kinds of feature, the values they may take, and the reading of users' rows."""
