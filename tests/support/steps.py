"""Pipeline steps, as tests commonly set them up."""

from sklearn.compose import make_column_transformer
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
)

NUMBERS, LABELS = ["income", "loan size"], ["job", "grade"]


def by_kind(for_numbers, for_labels, **options):
    return make_column_transformer((for_numbers, NUMBERS), (for_labels, LABELS), **options)


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def bins(**options):
    return KBinsDiscretizer(4, strategy="uniform", **options)
