"""The process of one Python model: it imports the file, calls `model`, and leaves the result or the traceback."""

from __future__ import annotations

import inspect
import linecache
import os
import shutil
import signal
import site
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import msgspec
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from strata_adapters.errors import LEFT_OUT, ModelError, did_you_mean
from strata_adapters.execution.python.messages import ANSWER, REQUEST, Failed, Request, Returned
from strata_adapters.execution.python.returning import write_result

_BUFFER_BYTES = 1 << 20


class Inputs(Mapping[str, Any]):
    """What `model` is given. A table is read into memory only when it is asked for."""

    def __init__(self, request: Request) -> None:
        self._given = request.inputs
        self._timezone = request.timezone
        self._tables: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._tables:
            self._tables[name] = self.batches(name).read_all()
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def batches(self, name: str, rows: int = 65_536) -> Any:
        """A `RecordBatchReader` over the input, with at most this many rows in a batch."""
        if name not in self._given:
            raise KeyError(f"{name} is not among the model's inputs. {did_you_mean(str(name), self) or ''}".strip())
        if rows < 1:
            raise ValueError("a batch must have at least one row")
        file = pq.ParquetFile(self._given[name].path, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        schema = pa.schema(zip(self._given[name].names, map(self._zoned, file.schema_arrow.types), strict=True))
        batches = (pa.record_batch(each.columns, schema=schema) for each in file.iter_batches(rows, use_threads=False))
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _zoned(self, kind: Any) -> Any:
        return pa.timestamp(kind.unit, self._timezone) if pa.types.is_timestamp(kind) and kind.tz else kind


def main(folder: Path) -> None:
    threading.Thread(target=_end_with_strata, args=(os.dup(0), folder), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    request = msgspec.json.decode((folder / REQUEST).read_bytes(), type=Request)
    answer: Returned | Failed
    try:
        answer = write_result(_model_of(request)(Inputs(request)), folder)
    except BaseException as error:
        answer = _failure(error, request)
    (folder / ANSWER).write_bytes(msgspec.json.encode(answer))
    # Threads that the code left running must not hold up the run.
    sys.stdout.flush()
    os._exit(0)


def _end_with_strata(pipe: int, folder: Path) -> None:
    os.read(pipe, 1)
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _model_of(request: Request) -> Callable[[Inputs], object]:
    _import_from(request)
    path = next(iter(request.sources))
    # A file called calendar.py must not stand in for the standard library's.
    is_taken = Path(path).stem in {*sys.stdlib_module_names, *sys.modules}
    module = ModuleType("strata_model" if is_taken else Path(path).stem)
    module.__file__, sys.modules[module.__name__], sys.argv = path, module, [path]
    exec(_compiled(path, request), vars(module))
    function = getattr(module, "model", None)
    if not callable(function):
        raise ModelError(f"{Path(path).name} has no function called model", hint="Add one: def model(inputs): ...")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ModelError("model() is async", hint="Make it a plain function, which may call asyncio.run().")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ModelError("model() must take one argument", hint="Write: def model(inputs)") from None
    return lambda inputs: function(inputs)


def _import_from(request: Request) -> None:
    """The project's modules are loaded from the texts that the receipt will name, whatever the files hold by now."""

    class Loader(machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> CodeType | None:
            if self.path in request.sources:
                return _compiled(self.path, request)
            tops = [Path(root, fullname.partition(".")[0]) for root in request.roots]
            if any(Path(self.path.removesuffix(".py")).is_relative_to(top) for top in tops):
                raise ImportError(f"Strata would not notice an edit of {fullname}; add the line `import {fullname}`")
            return super().get_code(fullname)

    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.clear()
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    first = next((at for at, entry in enumerate(sys.path) if entry in installed), len(sys.path))
    sys.path[first:first] = request.roots


def _compiled(path: str, request: Request) -> CodeType:
    source = request.sources[path]
    linecache.cache[path] = (len(source), None, [f"{line}\n" for line in source.split("\n")], path)
    return compile(source, path, "exec", dont_inherit=True)


def _failure(error: BaseException, request: Request) -> Failed:
    told = traceback.TracebackException.from_exception(error)
    own = [at for at, frame in enumerate(told.stack) if frame.filename in request.sources]
    if isinstance(error, ModelError) and not own:
        return Failed(_printable(error.message), error.outline, error.hint)
    place = (told.stack[own[-1]].filename, told.stack[own[-1]].lineno or 1) if own else None
    told.stack = traceback.StackSummary.from_list(told.stack[own[0] :] if own else [])
    raised = f"the Python code raised {type(error).__name__}"
    first = ": ".join(filter(None, [raised, str(told).partition("\n")[0]]))
    hint = "model() must return its rows, and not exit." if isinstance(error, SystemExit) else None
    return Failed(_printable(f"{first}\n{''.join(told.format()).rstrip()}"), f"{raised} ({LEFT_OUT})", hint, place)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
