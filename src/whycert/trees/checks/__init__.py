"""Settles claims about a whole model: counts on the data, searches, and examples."""
