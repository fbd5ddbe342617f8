"""Measuring in a child process, which is replaced when a candidate crashes or hangs it."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from nv_autotune.backends.protocol import Identity
from nv_autotune.errors import TuningError, summary
from nv_autotune.search.evaluation import Evaluator, Job, Reply, Request
from nv_autotune.trial import Status, Trial

_SPAWN_RULES = (
    "A spawned worker imports the objective, so define it at the top level of a file, and call "
    "tune under `if __name__ == '__main__':`."
)


class Isolated:
    """An `Evaluator` in a process that `method`, "fork" or "spawn", starts."""

    def __init__(self, job: Job, method: str, timeout: float | None) -> None:
        self._job, self._timeout = job, timeout
        self._context: Any = multiprocessing.get_context(method)
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._has_reference = False
        self.device = self._start()

    def answer(self, request: Request) -> Reply:
        if self._worker is None:
            self._start()
        assert self._worker is not None
        process, pipe = self._worker
        # Near-ties get twice the runs each.
        limit = self._timeout and self._timeout * (2 * len(request.points) if request.retime else 1)
        try:
            # A new worker first runs the reference, on a clock of its own.
            if request.reference is not None and not self._has_reference:
                self._ask(pipe, Request((), request.reference), self._timeout)
                self._has_reference = True
            reply = self._ask(pipe, request, limit)
        except TimeoutError:
            return self._lost(request, "timeout", f"it did not finish in {self._timeout:g} s")
        except (EOFError, OSError):
            process.join(5)
            return self._lost(request, "crashed", f"its process {_ending(process.exitcode)}")
        self._has_reference |= any(trial.ok for trial in reply.trials)
        if reply.broken:
            self.close()
        return reply

    def close(self) -> None:
        if self._worker is not None:
            (process, pipe), self._worker = self._worker, None
            process.kill()
            process.join()
            pipe.close()

    def _start(self) -> Identity:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=_work, args=(self._job, theirs))
        try:
            process.start()
        except Exception as error:
            raise TuningError(
                f"cannot start a worker ({summary(error)}). {_SPAWN_RULES}"
            ) from error
        finally:
            theirs.close()
        self._worker, self._has_reference = (process, ours), False
        try:
            return _received(ours)
        except (EOFError, OSError):
            self.close()
            raise TuningError(f"the worker ended while starting. {_SPAWN_RULES}") from None
        except BaseException:
            self.close()
            raise

    def _ask(self, pipe: Connection, request: Request, limit: float | None) -> Reply:
        pipe.send(request)
        if not pipe.poll(limit):
            raise TimeoutError
        return _received(pipe)

    def _lost(self, request: Request, status: Status, cause: str) -> Reply:
        self.close()
        if request.retime:  # Which of them it was is not known: their first times stand.
            return Reply(self.device)
        return Reply(self.device, (Trial({}, status=status, error=cause),))


def _received(pipe: Connection) -> Any:
    message = pipe.recv()
    if isinstance(message, BaseException):
        raise message
    return message


def _ending(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _work(job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        evaluator = Evaluator(job)
        pipe.send(evaluator.device)
        while True:
            pipe.send(evaluator.answer(pipe.recv()))
    except EOFError:
        pass
    except KeyboardInterrupt as interrupt:
        pipe.send(interrupt)
    except Exception as error:
        pipe.send(error if isinstance(error, TuningError) else TuningError(summary(error)))


def _follow_parent() -> None:
    """Ends a worker whose parent was killed, even in the middle of a hung candidate."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)
