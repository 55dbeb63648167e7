"""Proved explanations of tree ensembles."""
