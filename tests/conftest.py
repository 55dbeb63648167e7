import os
import signal

# Under test, a kernel that reads or writes outside an array raises instead of corrupting memory.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
# The models are tiny, so that libraries' own threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from support.commands import in_process


@pytest.fixture(scope="session", autouse=True)
def ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, and child processes inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def loans():
    """Made-up applicants, and a forest fitted on them. Only `debt` has missing values."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": random.integers(10, 200, 300),
            "debt": random.integers(0, 100, 300) / 100,
            "age": random.integers(18, 80, 300),
            "owner": random.random(300) < 0.5,
        }
    )
    score = X.income / 100 - X.debt + 0.3 * X.owner + random.normal(0, 0.2, 300)
    X.loc[random.random(300) < 0.1, "debt"] = np.nan
    y = np.where(score > 0.6, "approved", "declined")
    return RandomForestClassifier(10, max_depth=4, random_state=0).fit(X, y), X


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, loans):
    """Runs the command in a folder that holds the loans' model.skops and train.csv."""
    monkeypatch.chdir(tmp_path)
    skops.io.dump(loans[0], "model.skops")
    loans[1].to_csv("train.csv", index=False)
    return in_process(monkeypatch, capsys)
