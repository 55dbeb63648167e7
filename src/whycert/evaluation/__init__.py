"""Tests of how well an importance ranking describes the data."""

from whycert.evaluation.rankings import rank_features
from whycert.evaluation.retraining import Retraining, remove_and_retrain

__all__ = ["Retraining", "rank_features", "remove_and_retrain"]
