"""Work that goes on behind the page."""

import threading
import traceback
from collections.abc import Callable

from moda_jax.errors import ModaError


class Chore:
    """Runs on a thread of its own whenever it is woken. Wakings that pile up count as one.

    `problem` says why its last run failed. No failure stops the labelling.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._is_wanted, self._is_closed = work, threading.Event(), False
        self.problem = ""
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        self._is_wanted.set()

    def close(self) -> None:
        self._is_closed = True
        self.wake()

    def _run(self) -> None:
        while self._is_wanted.wait() and not self._is_closed:
            self._is_wanted.clear()
            try:
                self._work()
                self.problem = ""
            except Exception as error:
                self.problem = str(error) or repr(error)
                if not (isinstance(error, ModaError | OSError) or self._is_closed):
                    traceback.print_exc()
