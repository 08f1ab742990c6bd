"""Running independent jobs on every local core or on a Dask cluster, with the same code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rat_core.cores import usable_cores
from rat_core.errors import InputError, plain_interrupts
from rat_core.jobs.cache import CacheEntry, drop_old_entries
from rat_core.jobs.workers import WorkerPool, as_worker
from rat_core.progress import progress

_CONNECT_TIMEOUT = 10  # s
_WORKER_TIMEOUT = 120  # s; a cluster that scales on demand starts with no workers


@dataclass(frozen=True)
class Job:
    """A picklable call that returns plain JSON, and the absolute paths it reads and writes."""

    name: str
    call: Callable[[], Any]
    inputs: tuple[Path, ...] = ()
    output: Path | None = None


@dataclass(frozen=True)
class Outcome:
    """A job's return value, or its error message."""

    name: str
    value: Any = None
    error: str | None = None
    skipped: bool = False  # an earlier run had finished it

    @property
    def message(self) -> str:
        """The error, starting with the job's name."""
        error = str(self.error)
        return error if error.startswith(self.name) else f"{self.name}: {error}"


class JobRunner:
    """Runs jobs until its `with` block ends. A job that fails does not stop the others.

    Args:
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask cluster to use instead.
        force: Whether to run jobs that the cache holds as finished.
    """

    def __init__(
        self, workers: int | None = None, scheduler: str | None = None, *, force: bool = False
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"--jobs must be at least 1, not {workers}")
        self._workers = workers or usable_cores()
        self._scheduler = scheduler
        self._force = force
        self._executor: Executor | None = None
        self._resources = ExitStack()

    def __enter__(self) -> JobRunner:
        drop_old_entries()
        return self

    def __exit__(self, *exception: object) -> None:
        self._release(exception)

    def run(self, jobs: list[Job], title: str) -> list[Outcome]:
        """The outcome of each job, in the order given."""
        for job in jobs:
            if job.output:
                refuse_overwrite(job.output, job.inputs)
        entries = [CacheEntry(job.call, job.inputs, job.output) for job in jobs]
        outcomes = {}
        for index, job in enumerate([] if self._force else jobs):
            with suppress(LookupError):
                outcomes[index] = Outcome(job.name, entries[index].load(), skipped=True)
        pending = {index: job for index, job in enumerate(jobs) if index not in outcomes}
        for index, outcome in progress(self._execute(pending), title, len(pending), "job", delay=0):
            output = jobs[index].output
            if outcome.error is None and output and not output.exists():
                cause = f"{output} is not here; workers must share this machine's files"
                outcome = Outcome(outcome.name, error=cause)
            if outcome.error is None:
                entries[index].save(outcome.value)
            outcomes[index] = outcome
        return [outcomes[index] for index in range(len(jobs))]

    def _execute(self, jobs: dict[int, Job]) -> Iterator[tuple[int, Outcome]]:
        alone = self._scheduler is None and (self._workers == 1 or len(jobs) == 1)
        if alone or not jobs:
            yield from ((index, _attempt(job)) for index, job in jobs.items())
            return
        waiting = dict(jobs)
        while waiting:
            yield from self._submit(waiting)
            # A dead process takes a local pool with it. The jobs that were running are first in
            # line; each is tried on its own, to find the one at fault.
            for index in list(waiting)[: self._workers]:
                suspect = {index: waiting.pop(index)}
                yield from self._submit(suspect)
                if suspect:
                    yield index, Outcome(jobs[index].name, error="its process died; out of memory?")

    def _submit(self, waiting: dict[int, Job]) -> Iterator[tuple[int, Outcome]]:
        """Run the jobs, taking each out of `waiting` unless the pool broke under it."""
        self._executor = self._executor or self._start()
        try:
            calls = {at: partial(_attempt, job) for at, job in waiting.items()}
            futures = {self._executor.submit(as_worker, call): at for at, call in calls.items()}
        except BrokenProcessPool:
            futures = {}
        for future in as_completed(futures):
            error = "the scheduler went away" if future.cancelled() else future.exception()
            if isinstance(error, ModuleNotFoundError) and self._scheduler is None:
                raise error
            if not isinstance(error, BrokenProcessPool):
                name = waiting.pop(futures[future]).name
                yield futures[future], Outcome(name, error=str(error)) if error else future.result()
        if waiting:
            self._release()

    def _start(self) -> Executor:
        if self._scheduler is None:
            return self._resources.enter_context(WorkerPool(self._workers))
        from distributed import Client

        try:
            client = self._resources.enter_context(
                Client(self._scheduler, timeout=_CONNECT_TIMEOUT)
            )
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
        except (OSError, ValueError, TimeoutError) as error:
            raise InputError(f"no Dask cluster at {self._scheduler}: {error}") from None
        executor: Executor = client.get_executor(pure=False)
        return executor

    def _release(self, exception: tuple[Any, ...] = (None, None, None)) -> None:
        """Close the pool or the client. Given an interrupt, the pool stops its workers."""
        self._executor = None
        self._resources.__exit__(*exception)


def refuse_overwrite(output: Path, inputs: tuple[Path, ...]) -> None:
    """Raise if writing `output` would replace an input, or add to a folder that is one."""
    target = output.resolve()
    for path in inputs:
        if target.is_relative_to(path.resolve()) or path.resolve().is_relative_to(target):
            raise InputError(f"{output} would be written over the input {path}; choose another")


def _attempt(job: Job) -> Outcome:
    try:
        with plain_interrupts():
            return Outcome(job.name, job.call())
    except (InputError, OSError) as error:
        return Outcome(job.name, error=str(error))
    except ModuleNotFoundError:  # every job would fail alike, and the CLI can name the extra
        raise
    except Exception as error:
        return Outcome(job.name, error=f"unexpected {type(error).__name__}: {error}")
