"""Ctrl-C at a point that is set by the work done, so that no test of it reads the clock."""

import queue
import signal
import threading
from collections import Counter

import pytest

from whycert.trees.queries import runner
from whycert.trees.search.budget import Budget

MOST_AFTERWARDS = {"work": 10**8, "looks": 10**4}


def assert_ctrl_c_stops(call, workers, monkeypatch, *, work=0, looks=0):
    """Press it once each worker has done so much work, and looked at its budget so often."""
    own, under_way, ended = threading.local(), threading.Barrier(workers), queue.Queue()
    answer, charge, interrupted = runner._TableJob._answer, Budget.charge, Budget.interrupted

    def watched(job, cancelled, block):
        own.counts, own.cancelled, own.is_pressed = Counter(), cancelled, False
        try:
            return answer(job, cancelled, block)
        finally:
            ended.put(own.is_pressed and not went_on())

    def went_on():
        return any(own.counts[name] > most for name, most in MOST_AFTERWARDS.items())

    def counted(budget, amount):
        own.counts["work"] += amount * (budget.parent is None)
        charge(budget, amount)

    def looked(budget):
        own.counts["looks"] += 1
        if own.is_pressed:
            assert not went_on()
        elif own.counts["work"] >= work and own.counts["looks"] >= looks:
            own.counts, own.is_pressed = Counter(), True
            if under_way.wait() == 0:
                signal.raise_signal(signal.SIGINT)
            own.cancelled.wait()  # until the main thread has had its turn
        return interrupted.fget(budget)

    monkeypatch.setattr(runner._TableJob, "_answer", watched)
    monkeypatch.setattr(Budget, "charge", counted)
    monkeypatch.setattr(Budget, "interrupted", property(looked))
    with pytest.raises(KeyboardInterrupt):
        call()
    assert all(ended.get() for _ in range(workers)), "a worker went on, or had nothing to stop"
