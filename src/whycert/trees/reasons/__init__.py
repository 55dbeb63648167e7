"""Sufficient reasons, and the importance that they give each feature."""
