"""Starts a model's process, passes on what it prints, and sees that nothing of it is left running."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from strata_adapters.errors import ModelError
from strata_adapters.execution.python.messages import ANSWER, REQUEST, Failed, GivenInput, Request, Returned
from strata_adapters.project.graph import Model
from strata_adapters.project.python_code import position_in
from strata_adapters.redaction import looks_secret, redact, remember_secret

_POLL_SECONDS = 0.02
_LONGEST_LINE = 1 << 20
_SHORTEST_SECRET = 6
# Unbuffered, with no bytecode left in the project, and with the working folder kept out of the import path.
_COMMAND = ("-u", "-B", "-P", "-X", "faulthandler", "-m", f"{__package__}.worker")


def run_code(
    model: Model, inputs: Mapping[str, GivenInput], folder: Path, timezone: str, interrupted: threading.Event
) -> Returned:
    code = model.code
    assert code is not None
    sources = {str(path): text.value for path, text in code.files.items()}
    request = Request(sources, list(map(str, code.roots)), dict(inputs), timezone)
    (folder / REQUEST).write_bytes(msgspec.json.encode(request))
    _remember_secrets()
    status = _run(model.name, folder, code.folder, interrupted)
    if status or not (folder / ANSWER).exists():
        raise _ended_early(model, status)
    answer: Returned | Failed = msgspec.json.decode((folder / ANSWER).read_bytes(), type=Returned | Failed)
    if isinstance(answer, Returned):
        return answer
    position = position_in(code.files[Path(answer.place[0])], answer.place[1]) if answer.place else model.locate("")
    raise ModelError(redact(answer.message), hint=answer.hint, position=position, outline=answer.outline)


def stop_if(interrupted: threading.Event) -> None:
    if interrupted.is_set():
        raise ModelError("the run was interrupted")


def _run(name: str, folder: Path, working_folder: Path, interrupted: threading.Event) -> int:
    """The process also ends when its standard input closes, as it does if this one is killed."""
    process = subprocess.Popen(
        [sys.executable, *_COMMAND, str(folder)],
        cwd=working_folder,
        env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin is not None
    relay = threading.Thread(target=_relay, args=(name, process.stdout), daemon=True)
    try:
        relay.start()
        while (status := process.poll()) is None:
            interrupted.wait(_POLL_SECONDS)
            stop_if(interrupted)
        return status
    finally:
        if sys.platform != "win32":
            with suppress(OSError):  # with whatever it has started
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        process.stdin.close()
        relay.join(1)


def _relay(name: str, output: IO[bytes]) -> None:
    """To standard error, since standard output may be JSON."""
    with output:
        while line := output.readline(_LONGEST_LINE):
            with suppress(OSError, ValueError):
                sys.stderr.write(f"{name}: {redact(line.decode(errors='replace').rstrip())}\n")


def _remember_secrets() -> None:
    """Code reads the environment itself, so Strata cannot know which variables it uses. `PWD` holds a path."""
    for name, value in os.environ.items():
        if looks_secret(name, value) and len(value) >= _SHORTEST_SECRET and not os.path.lexists(value):
            remember_secret(value)


def _ended_early(model: Model, status: int) -> ModelError:
    problem, hint = f"ended with status {status} before model() returned", "See what it printed."
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        problem = f"was killed by {name}"
        hint = "If it ran out of memory, read with inputs.batches(NAME) and yield." if name == "SIGKILL" else hint
    return ModelError(f"the Python process {problem}", hint=hint, position=model.locate(""))
