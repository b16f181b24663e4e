"""A second process, of low priority, in which the model reads and learns.

On a thread, it would keep the coder waiting for the interpreter and for the processor, and could
not be stopped. `multiprocessing` would run the user's script a second time.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from moda_jax.errors import ModaError, ModaWarning

Result = TypeVar("Result")


class Worker:
    """It starts at the first call, and keeps one `resident` object and whatever that remembers.

    `warnings` holds those of all the calls so far.
    """

    def __init__(self, resident: object) -> None:
        self._resident, self._lock, self._is_closed = resident, threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None
        self.warnings: dict[str, None] = {}

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """`function(resident, *arguments)`, once the calls before it are done."""
        with self._lock:
            try:
                pipes: Any = self._process or self._start()
                _send(pipes.stdin, (function, arguments))
                result, warned = pickle.load(pipes.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self._stop()
                raise ModaError("The model's process has ended. Is the memory full?") from None
        self.warnings = self.warnings | dict.fromkeys(warned)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._is_closed = True
        if process := self._process:
            process.kill()  # This ends any call, which frees the lock.
        with self._lock:
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._is_closed:
            raise EOFError
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        )
        _send(self._process.stdin, self._resident)
        return self._process

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _send(pipe: Any, message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the page, which ends this.
    if hasattr(os, "nice"):
        os.nice(10)
    answers, messages = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue()
    os.dup2(2, 1)  # Whatever a library prints must not get among the answers.

    def listen() -> None:
        try:
            while True:
                messages.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # The page is gone, perhaps killed, so nobody waits for the work.

    threading.Thread(target=listen, daemon=True).start()
    resident = messages.get()
    while True:
        function, arguments = messages.get()
        with warnings.catch_warnings(record=True) as caught:
            try:
                result = function(resident, *arguments)
            except Exception as error:
                result = (
                    error if isinstance(error, OSError) else ModaError(str(error) or repr(error))
                )
        _send(answers, (result, [str(w.message) for w in caught if w.category is ModaWarning]))


if __name__ == "__main__":
    from moda_jax.runtime.cache import keep_compiled_programs

    keep_compiled_programs()
    _serve()
