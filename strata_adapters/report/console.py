"""Where reports go: plain lines in a pipe; colour and live progress on a terminal."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from strata_adapters.execution.results import ModelResult
from strata_adapters.execution.runner import Listener
from strata_adapters.report.printable import printable
from strata_adapters.report.text import Line, result_lines


class PlainConsole:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._stream.write(printable("".join(text for text, _ in line)).rstrip(" ") + "\n")
        self._stream.flush()

    @contextmanager
    def progress(self, name_width: int) -> Iterator[Listener]:
        yield lambda name, result: self.show(result_lines(result, name_width) if result else ())


class TerminalConsole(PlainConsole):
    def __init__(self, stream: TextIO) -> None:
        from rich.console import Console

        self._rich = Console(file=stream, soft_wrap=True)

    def show(self, lines: Iterable[Line]) -> None:
        from rich.text import Text

        for line in lines:
            self._rich.print(Text.assemble(*((printable(text), style) for text, style in line)))

    @contextmanager
    def progress(self, name_width: int) -> Iterator[Listener]:
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        started: dict[str, float] = {}
        finished: list[str] = []
        spinner = Spinner("dots")

        def status() -> Spinner:
            busy = ", ".join(f"{name} {time.monotonic() - start:.0f} s" for name, start in list(started.items()))
            spinner.text = Text(printable(f"{len(finished)} done  {busy}"), "dim")
            return spinner

        def listen(name: str, result: ModelResult | None) -> None:
            if result is None:
                started[name] = time.monotonic()
            else:
                started.pop(name, None)
                finished.append(name)
                self.show(result_lines(result, name_width))

        with Live(console=self._rich, transient=True, refresh_per_second=8, get_renderable=status):
            yield listen


def open_console(stream: TextIO) -> PlainConsole:
    interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
    return TerminalConsole(stream) if interactive else PlainConsole(stream)
