"""Tests of importance rankings and attributions: how well they describe the data or the model."""

from whycert.evaluation.comparison import compare_attributions
from whycert.evaluation.metrics import faithfulness, keyword_scores
from whycert.evaluation.rankings import rank_features
from whycert.evaluation.retraining import Retraining, remove_and_retrain
from whycert.evaluation.tampering import plant_triggers, stamp_patch, substitute_synonyms
from whycert.evaluation.trials import Comparison

__all__ = [
    "Comparison",
    "Retraining",
    "compare_attributions",
    "faithfulness",
    "keyword_scores",
    "plant_triggers",
    "rank_features",
    "remove_and_retrain",
    "stamp_patch",
    "substitute_synonyms",
]
