"""Stops a task's work when its orchestrator says so, which cannot itself interrupt a call to the warehouse."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from strata_adapters.errors import ConnectionFailed
from strata_adapters.warehouse import Warehouse

T = TypeVar("T")
_LOOK_SECONDS = 0.1
# Not every driver can cancel. Work that outlasts this is left to end by itself, and publishes nothing.
_PATIENCE_SECONDS = 30


class Stoppable:
    """One piece of work, on a thread of its own. Once stopped, its statements are cancelled and no publish begins."""

    def __init__(self, is_asked_to_stop: Callable[[], bool] = lambda: False) -> None:
        self._is_asked_to_stop = is_asked_to_stop
        self._was_interrupted = False
        self._busy: Warehouse | None = None

    def run(self, work: Callable[[], T]) -> T:
        """The calling thread never blocks for long, so a timeout that is raised in it takes effect."""
        outcome: Future[T] = Future()

        def settle() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=copy_context().run, args=(settle,), name="strata-task", daemon=True).start()
            while not outcome.done():
                self.check()
                wait([outcome], _LOOK_SECONDS)
        except BaseException:
            self._was_interrupted, deadline = True, time.monotonic() + _PATIENCE_SECONDS
            while not outcome.done() and time.monotonic() < deadline:
                if busy := self._busy:
                    with suppress(Exception):  # it may be closing, and drivers disagree on what they raise then
                        busy.cancel()
                wait([outcome], _LOOK_SECONDS)
            raise
        return outcome.result()

    def check(self) -> None:
        if self._was_interrupted or self._is_asked_to_stop():
            hint = "Every table is whole, at its old or its new version."
            raise ConnectionFailed("the task was stopped", hint=hint)

    def watch(self, warehouse: Warehouse) -> None:
        """Every publish first confirms its lock, so that is where a stop holds it back."""
        confirm_lock = warehouse.confirm_lock

        def confirm() -> None:
            confirm_lock()
            self.check()

        warehouse.confirm_lock = confirm  # type: ignore[method-assign]
        self._busy = warehouse

    def unwatch(self) -> None:
        """Giving the locks back must not be cancelled."""
        self._busy = None
