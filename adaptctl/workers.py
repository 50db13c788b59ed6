"""Independent jobs, in this process, in others on this machine, or on a Ray cluster."""

import logging
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from adaptctl.errors import AdaptctlError, InputError, require_extra

RAY_RETRIES = 3
ONE_THREAD = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}


@dataclass(frozen=True)
class Failure:
    cause: str


def run_each[Shared, Job, Result](
    work: Callable[[Shared, Job], Result],
    shared: Shared,
    jobs: Iterable[Job],
    workers: int,
    *,
    ray: bool = False,
) -> Iterator[tuple[Job, Result | Failure]]:
    """Each job with its result, as they finish. A job that fails, or kills its process, stops no other.

    `shared` travels once to each worker. Workers compute on one thread each; one worker is this process.
    """
    if workers == 1 and not ray:
        yield from ((job, _attempt(work, shared, job)) for job in jobs)
        return
    waiting = iter(jobs)
    running: dict[Future[Any], tuple[Job, int]] = {}
    with closing(_Cluster(work, shared) if ray else _Processes(work, shared, workers)) as pool:
        free = list(range(pool.places))
        while True:
            for job in islice(waiting, len(free)):
                place = free.pop()
                running[pool.submit(job, place)] = job, place
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, place = running.pop(future)
                free.append(place)
                error = future.exception()
                yield job, Failure(f"Its process died: {str(error)[:300]}") if error else future.result()


def _attempt[Shared, Job, Result](
    work: Callable[[Shared, Job], Result], shared: Shared, job: Job
) -> Result | Failure:
    try:
        return work(shared, job)
    except (AdaptctlError, OSError) as error:
        return Failure(str(error))
    except Exception:  # a fault in one job's code, perhaps a plug-in's
        return Failure(traceback.format_exc(limit=-3))


_held: list[Any] = []


def _settle(parent: int, work: Callable[[Any, Any], Any], shared: object) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    _held[:] = work, shared
    logging.getLogger("adaptctl").setLevel(logging.WARNING)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _attempt_held(job: object) -> object:
    return _attempt(_held[0], _held[1], job)


class _Processes:
    """One executor a process, so that a crash is known to be that job's."""

    def __init__(self, work: Callable[[Any, Any], Any], shared: object, places: int) -> None:
        self.places = places
        self._arguments = (os.getpid(), work, shared)
        self._executors: dict[int, Any] = {}
        self._latest: dict[int, Future[Any]] = {}

    def submit(self, job: object, place: int) -> Future[Any]:
        # Unlike multiprocessing, loky does not run the user's script again in each worker.
        from loky import ProcessPoolExecutor

        if place not in self._latest or self._latest[place].exception():
            self._executors[place] = ProcessPoolExecutor(
                1, initializer=_settle, initargs=self._arguments, env=ONE_THREAD
            )
        self._latest[place] = self._executors[place].submit(_attempt_held, job)
        return self._latest[place]

    def close(self) -> None:
        for place, executor in self._executors.items():
            executor.shutdown(kill_workers=not self._latest[place].done())


class _Cluster:
    """Ray itself runs a job again whose worker or node was lost."""

    def __init__(self, work: Callable[[Any, Any], Any], shared: object) -> None:
        ray = self._ray = connect_to_ray()
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0))
        self.places = 2 * max(1, gpus or int(resources.get("CPU", 1)))
        settings = {
            name: value for name, value in os.environ.items() if name.startswith(("ADAPTCTL_", "MLFLOW_"))
        }
        self._task = ray.remote(
            max_calls=0,  # Ray's default ends a GPU worker, and its loaded model, after each job
            num_cpus=1,
            num_gpus=min(1, gpus),
            max_retries=RAY_RETRIES,
            runtime_env={"env_vars": settings | ONE_THREAD},
        )(_attempt)
        self._arguments = (work, ray.put(shared))
        self._running: dict[int, Any] = {}

    def submit(self, job: object, place: int) -> Future[Any]:
        self._running[place] = self._task.remote(*self._arguments, job)
        return self._running[place].future()

    def close(self) -> None:
        for reference in self._running.values():
            self._ray.cancel(reference)


def connect_to_ray() -> Any:
    """Never starts a cluster: Ray's head asks cloud metadata addresses where it runs, telemetry or not."""
    require_extra("ray", "ray")
    import ray

    if not ray.is_initialized():
        try:
            ray.init(
                address=os.environ.get("RAY_ADDRESS", "auto"),
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except ConnectionError as error:
            raise InputError(
                "No Ray cluster answers. Start one with `ray start --head`, or name yours in RAY_ADDRESS. "
                "Without --ray, this machine does the work."
            ) from error
    return ray
