"""Short rules: a few conditions that cover many rows, with a precision counted on data."""
