"""Local worker processes that exit with the command, after removing their scratch files.

loky and joblib do neither: they stop workers with SIGKILL, and those of a killed command live on.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from rat_core.errors import plain_interrupts
from rat_core.runtime.names import IN_WORKER

_SIGNAL_PERIOD = 0.5  # s


class WorkerPool(ProcessPoolExecutor):
    """A pool of `workers` spawned processes."""

    def __init__(self, workers: int) -> None:
        pipe, self._pipe = multiprocessing.Pipe(duplex=False)
        # Forking would copy the threads and GPU context of an ONNX Runtime in this process.
        super().__init__(workers, multiprocessing.get_context("spawn"), _exit_with_parent, (pipe,))

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            self._pipe.close()  # the workers may have missed the signal, or never been sent it
        self.shutdown(cancel_futures=True)

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future:
        return super().submit(_run_interruptibly, partial(call, *arguments, **keywords))


def as_worker(call: Callable[[], Any]) -> Any:
    """Make a call as one of many processes, in which the back end "auto" opens no GPU."""
    token = IN_WORKER.set(True)
    try:
        return call()
    finally:
        IN_WORKER.reset(token)


class _Stopped(SystemExit):
    """A worker was told to end."""


def _run_interruptibly(call: Callable[[], Any]) -> Any:
    """Signals raise only inside a job: the pool's own loop would swallow the error and go on."""
    try:
        try:
            _on_signals(_stop)
            with plain_interrupts():
                return as_worker(call)
        finally:
            _on_signals(signal.SIG_DFL)
    except _Stopped:
        os._exit(1)


def _stop(*_: object) -> None:
    _on_signals(lambda *_: None)  # so that the next one does not interrupt the clean-up
    raise _Stopped


def _on_signals(handler: Any) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, handler)


def _exit_with_parent(pipe: Connection) -> None:
    """End this worker once the pool's end of the pipe closes, as it does if the command dies."""
    main_thread = threading.get_ident()  # a signal that another thread takes does not wake it

    def watch() -> None:
        pipe.poll(None)
        while True:  # a job may swallow one signal, or start to sleep just as it comes
            signal.pthread_kill(main_thread, signal.SIGTERM)
            time.sleep(_SIGNAL_PERIOD)

    _on_signals(signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
