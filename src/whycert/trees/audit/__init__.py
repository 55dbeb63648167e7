"""Checks stored results again, with the real model and a general solver, and none of the search."""
