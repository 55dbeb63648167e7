"""Random-subspace ensembles, explained from their own votes (EnsembleSHAP)."""
