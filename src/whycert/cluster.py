"""A Dask cluster as a pool of workers."""

import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from whycert.errors import InputError, WhycertError
from whycert.workers import Pool

WORKERLESS_SECONDS = 60  # long enough for a worker to be restarted
_CONNECT_SECONDS = 10
_COUNT_SECONDS = 1  # between two counts of the workers


class _Holder(WorkerPlugin):  # type: ignore[misc]
    """Keeps a job on each worker. The scheduler also gives it to any that joins or restarts."""

    def __init__(self, job: Callable[[Any], Any]) -> None:
        self._pickled = cloudpickle.dumps(job)  # so that the scheduler needs none of its libraries

    def setup(self, worker: Any) -> None:
        self.job = pickle.loads(self._pickled)


class _Watchdog:
    """Ends the wait for a cluster without workers, whose scheduler would hold the rows for ever."""

    def __init__(self, client: Any) -> None:
        self._client, self._counted = client, monotonic()
        self._lost: float | None = None

    def __call__(self) -> None:
        if (now := monotonic()) < self._counted + _COUNT_SECONDS:
            return
        self._counted = now
        if self._has_workers():
            if self._lost is not None:
                print("whycert: a Dask worker has joined, and the run goes on.", file=sys.stderr)
            self._lost = None
        elif self._lost is None:
            self._lost = now
            print(
                "whycert: every Dask worker is gone. The run stops unless one joins within "
                f"{WORKERLESS_SECONDS} seconds.",
                file=sys.stderr,
            )
        elif now - self._lost >= WORKERLESS_SECONDS:
            raise WhycertError(
                f"The Dask cluster has had no workers for {WORKERLESS_SECONDS} seconds. Start "
                "some, and run this again."
            )

    def _has_workers(self) -> bool:
        with suppress(Exception):  # A scheduler that does not answer has none to offer.
            return bool(self._client.nthreads())
        return False


@contextmanager
def connected(address: str, job: Callable[[Any], Any]) -> Iterator[Pool]:
    """The workers of the scheduler at an address."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error!s:.200}). Check the address, such as "
            "tcp://host:8786."
        ) from None
    with client, on_cluster(client, job) as pool:
        yield pool


@contextmanager
def on_cluster(client: Any, job: Callable[[Any], Any]) -> Iterator[Pool]:
    """A client's workers. A part that is lost with its worker runs again on another."""
    name, futures = f"whycert-{uuid.uuid4().hex}", set[Any]()
    if not (threads := sum(client.nthreads().values())):
        raise InputError("The Dask cluster has no workers. Start some, and run this again.")

    def submit(part: Any) -> Any:
        futures.difference_update([future for future in futures if future.done()])
        futures.add(future := client.submit(_work, name, pickle.dumps(part), pure=False))
        return future

    try:
        client.register_plugin(_Holder(job), name=name)
    except Exception as error:
        raise WhycertError(
            f"The Dask workers cannot load the model ({error!r:.200}). Give them and the scheduler "
            "the versions of whycert and the model's library that are installed here."
        ) from error
    try:
        yield Pool(submit, threads, _Watchdog(client))
    except KilledWorker as error:
        raise WhycertError(
            "Some rows killed each Dask worker that took them. Add memory."
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise WhycertError("The Dask scheduler was lost. Start it, and run this again.") from error
    finally:
        with suppress(Exception):  # The cluster may be gone.
            client.cancel(list(futures))
            client.unregister_worker_plugin(name)


def _work(name: str, part: bytes) -> Any:
    return get_worker().plugins[name].job(pickle.loads(part))
