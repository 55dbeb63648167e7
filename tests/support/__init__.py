"""Brute-force twins and model factories, which the tests share."""
