"""Many cores, a cluster, Ctrl-C and a kill all give the results of one undisturbed process."""

import itertools
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import skops.io
from distributed import Client, LocalCluster
from support.commands import COMMAND, as_process, records, save
from support.reason_cases import pigeonhole_forest

import whycert
import whycert.cluster
from whycert.cli import explaining
from whycert.cli.journal import Journal, journal_for
from whycert.trees.queries import runner

WORDS = ["reasons", "model.skops", "rows.csv", "--data", "train.csv", "--widen"]
# Even with no dashboard, a scheduler serves HTTP, and warns if its usual port is taken.
ANY_PORT = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture
def expected(cli, loans):
    pd.concat([loans[1]] * 4).to_csv("rows.csv", index=False)
    cli("reasons", "model.skops", "train.csv", *WORDS[3:], "--out", "once.jsonl")
    return [own | {"row_number": at} for at, own in enumerate(records("once.jsonl") * 4, start=1)]


def until(condition, run=None):
    """Wait for something that a running command brings about, however long it takes."""
    while not condition():
        assert run is None or run.poll() is None, run.stderr.read()
        time.sleep(0.02)


@contextmanager
def start(*words):
    with subprocess.Popen([COMMAND, *words], stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def has_saved_rows():
    log = Path("out.jsonl.partial-wal")
    return log.exists() and log.stat().st_size > 150_000


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_keeps_its_rows_and_resumes(cli, expected, ending, code):
    save("out.jsonl", "earlier results")
    with start(*WORDS, "--out", "out.jsonl", "--jobs", "2") as run:
        until(has_saved_rows, run)
        workers = psutil.Process(run.pid).children()
        run.send_signal(ending)
        assert "Traceback" not in run.communicate()[1]
    assert (run.returncode, len(workers), Path("out.jsonl").read_text()) == (
        code,
        2,
        "earlier results",
    )
    until(lambda: all(map(is_gone, workers)))

    assert "Pass --resume" in cli(*WORDS, "--out", "out.jsonl").err
    with closing(sqlite3.connect("out.jsonl.partial")) as journal, journal:
        assert 0 < journal.execute("SELECT count(*) FROM records").fetchone()[0] < len(expected)
        (marked,) = journal.execute("SELECT min(number) FROM records").fetchone()
        journal.execute(
            "UPDATE records SET json = json_set(json, '$.kept', 1) WHERE number = ?", [marked]
        )
    assert cli(*WORDS, "--out", "out.jsonl", "--resume").code == 0
    expected[marked - 1]["kept"] = 1  # A finished row is not computed again.
    assert records("out.jsonl") == expected
    assert not list(Path().glob("*partial*"))


def test_resuming_is_refused_once_anything_has_changed(cli, loans, monkeypatch):
    def failing(self, chunk, job=explaining._Job.__call__):
        if chunk.first > 2:
            raise KeyboardInterrupt
        return job(self, chunk)

    table = save("rows.csv", loans[1][:9].to_csv())
    words = [*WORDS, "--out", "out.csv", "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(explaining._Job, "__call__", failing)
        done = cli(*words)
    assert (done.code, "Kept 2 rows in out.csv.partial" in done.err) == (130, True)
    assert '"the options"' in cli(*words, "--budget", "9").err
    for name, changed in (
        ("the table", table),
        ("the data", "train.csv"),
        ("the model", "model.skops"),
    ):
        before = Path(changed).read_bytes()
        if name == "the model":
            skops.io.dump(loans[0].__class__(2).fit(loans[1], loans[0].predict(loans[1])), changed)
        else:
            save(changed, before + b"\n")
        assert f'"{name}"' in cli(*words).err
        save(changed, before)
    assert "Resuming with 2 of 9 rows done" in cli(*words).err
    assert len(pd.read_csv("out.csv")) == 9


def test_two_runs_cannot_share_a_file(cli):
    with journal_for(Path("out.csv"), {}, resume=False):
        assert (
            "no other run"
            in cli("reasons", "model.skops", "train.csv", "--out", "out.csv", "--resume").err
        )


def test_a_file_in_the_journals_place_is_left_alone(cli):
    save("out.csv.partial", "someone else's notes, which are not a database")
    assert cli("reasons", "model.skops", "train.csv", "--out", "out.csv").code == 2
    assert Path("out.csv.partial").read_text().startswith("someone else's")


def test_ctrl_c_stops_workers_in_a_hopeless_search(cli):
    skops.io.dump(pigeonhole_forest(14), "hard.skops")
    save("rows.csv", pd.DataFrame(np.zeros((4, 15))).to_csv(index=False))
    with start(
        "reasons",
        "hard.skops",
        "rows.csv",
        "--data",
        "rows.csv",
        "--budget",
        str(10**15),
        "--jobs",
        "2",
    ) as run:
        until(lambda: len(psutil.Process(run.pid).children()) == 2, run)
        workers = psutil.Process(run.pid).children()
        until(lambda: all(worker.cpu_times().user > 0.5 for worker in workers), run)
        run.send_signal(signal.SIGINT)
        assert run.communicate()[1].strip() == ""
    assert run.returncode == 130
    until(lambda: all(map(is_gone, workers)))


def test_a_dead_worker_is_an_error_and_not_a_hang(cli, expected):
    with start(*WORDS, "--out", "out.jsonl", "--jobs", "2") as run:
        until(has_saved_rows, run)
        psutil.Process(run.pid).children()[0].kill()
        complaint = run.communicate()[1]
    assert (run.returncode, "A worker process died" in complaint) == (2, True)


def test_jobs_print_in_row_order(cli, loans):
    words = [
        "advice",
        "model.skops",
        save("rows.csv", loans[1][:40].to_csv()),
        "--data",
        "train.csv",
        "--mutable",
        "income",
    ]
    assert as_process(*words, "--jobs", "-1").out == cli(*words).out


def test_a_long_table_goes_to_processes_in_python(loans, monkeypatch):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    monkeypatch.setattr(runner, "LEAST_ROWS_FOR_PROCESSES", 10)
    alone = explainer.reasons(X[:50]), explainer.counterfactuals(X[:50])
    monkeypatch.setattr(type(model), "predict", None)  # which only this process would notice
    assert (
        explainer.reasons(X[:50], n_jobs=2),
        explainer.counterfactuals(X[:50], n_jobs=2),
    ) == alone


@pytest.fixture
def cluster():
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        **ANY_PORT,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def test_a_cluster_that_loses_a_worker_gives_the_same_results(cluster, cli, expected, loans):
    victim, _ = cluster.run(os.getpid).values()
    with start(*WORDS, "--out", "out.jsonl", "--scheduler", cluster.scheduler.address) as run:
        until(has_saved_rows, run)
        assert run.poll() is None
        os.kill(victim, signal.SIGKILL)
        run.communicate()
    assert run.returncode == 0
    assert records("out.jsonl") == expected

    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    cluster.wait_for_workers(2)
    before = len(cluster.cluster.scheduler.transition_log)
    with joblib.parallel_config("dask"):
        found = explainer.reasons(X[:40])
    assert len(cluster.cluster.scheduler.transition_log) > before
    assert found == explainer.reasons(X[:40])
    assert not any("whycert" in name for name in cluster.cluster.scheduler.worker_plugins)


def test_a_cluster_that_loses_every_worker_stops_the_run_and_keeps_its_rows(
    cli, expected, monkeypatch
):
    monkeypatch.setattr(whycert.cluster, "monotonic", itertools.count(step=20).__next__)
    add = Journal.add
    options = {"host": "127.0.0.1", "protocol": "tcp", **ANY_PORT}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as own:

        def add_and_lose_the_worker(*arguments):
            add(*arguments)
            own.sync(own.scale_down, list(own.workers))

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", add_and_lose_the_worker)
            done = cli(*WORDS, "--out", "out.jsonl", "--scheduler", own.scheduler_address)
    assert done.code == 2
    for part in ("every Dask worker is gone", "Kept ", "no workers for 60 seconds"):
        assert done.err.count(part) == 1
    assert cli(*WORDS, "--out", "out.jsonl", "--resume").code == 0
    assert records("out.jsonl") == expected


def test_a_worker_that_joins_in_time_restarts_the_wait(monkeypatch, capsys):
    monkeypatch.setattr(whycert.cluster, "monotonic", itertools.count(step=40).__next__)
    counts = iter([{}, {}, {"worker": 1}, {}, {}, {}])
    watch = whycert.cluster._Watchdog(SimpleNamespace(nthreads=counts.__next__))
    for _ in range(5):
        watch()
    with pytest.raises(whycert.WhycertError, match="no workers"):
        watch()
    assert capsys.readouterr().err.count("has joined") == 1


def test_an_address_that_is_none_is_named(cli):
    done = cli("reasons", "model.skops", "train.csv", "--scheduler", "nonsense://")
    assert (done.code, "No Dask scheduler answers" in done.err) == (2, True)
