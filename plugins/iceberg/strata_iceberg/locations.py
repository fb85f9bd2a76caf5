"""Files at Iceberg locations, local or on S3."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pyarrow import fs  # type: ignore[import-untyped]
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFileIO

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_TRANSFERS = 8


@dataclass(frozen=True)
class Listed:
    location: str
    size: int
    #: Seconds since 1970.
    written_at: float


def local_path(location: str) -> Path | None:
    scheme, _, path = PyArrowFileIO.parse_location(location)
    return Path(path) if scheme == "file" else None


def canonical(location: str) -> str:
    """The same for each spelling of a location: writers differ on `file:/`, `s3a://` and doubled slashes."""
    scheme, _, path = PyArrowFileIO.parse_location(location)
    if scheme == "file":
        return os.path.realpath(path)
    return f"{'s3' if scheme.startswith('s3') else scheme}://{os.path.normpath(path)}"


def file_system(io: FileIO, location: str) -> tuple[fs.FileSystem, str]:
    if signed := None if local_path(location) else getattr(io, "get_fs", None):  # fsspec's; see `file_io`
        scheme, _, path = PyArrowFileIO.parse_location(location)
        return fs.PyFileSystem(fs.FSSpecHandler(signed(scheme))), path
    arrow = io if isinstance(io, PyArrowFileIO) else PyArrowFileIO(io.properties)
    scheme, host, path = arrow.parse_location(location)
    return arrow.fs_by_scheme(scheme, host), path


def in_parallel(work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> list[ResultT]:
    """For work that waits on storage. Nothing is still running when it raises."""
    listed = list(items)
    if len(listed) < 2:
        return [work(item) for item in listed]
    with ThreadPoolExecutor(_TRANSFERS) as pool:
        return list(pool.map(work, listed))


def read(io: FileIO, location: str) -> bytes | None:
    try:
        with io.new_input(location).open() as stream:
            return stream.read()
    except FileNotFoundError:
        return None


def write(io: FileIO, location: str, content: bytes) -> None:
    with io.new_output(location).create(overwrite=True) as stream:
        stream.write(content)


def upload(io: FileIO, source: Path, location: str) -> None:
    system, path = file_system(io, location)
    with source.open("rb") as content, system.open_output_stream(path, compression=None) as stream:
        stream.upload(content, buffer_size=1 << 20)


def download(io: FileIO, location: str, target: Path) -> None:
    system, path = file_system(io, location)
    with system.open_input_file(path) as stream, target.open("wb") as content:
        while chunk := stream.read(8 << 20):
            content.write(chunk)


def delete(io: FileIO, locations: Iterable[str]) -> None:
    def delete_one(location: str) -> None:
        with suppress(FileNotFoundError):
            io.delete(location)

    in_parallel(delete_one, locations)


def flush(locations: Iterable[str]) -> None:
    """Put local files on the disk, so that after a power cut the catalog names none that is not."""

    def flush_one(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    paths = [path for path in map(local_path, locations) if path]
    in_parallel(flush_one, [*paths, *{path.parent for path in paths}])


def listing(io: FileIO, folder: str) -> Iterator[Listed]:
    """Every file below a folder. Links are left out."""
    if root := local_path(folder):
        for above, _, names in os.walk(root):
            for path in (Path(above, name) for name in names):
                with suppress(FileNotFoundError):
                    if not path.is_symlink():
                        status = path.stat()
                        yield Listed(f"{folder}/{path.relative_to(root)}", status.st_size, status.st_mtime)
        return
    system, base = file_system(io, folder)
    for info in system.get_file_info(fs.FileSelector(base, recursive=True, allow_not_found=True)):
        if info.type == fs.FileType.File:
            # By depth, not by prefix: a listing is XML, which garbles control characters in the folder's name.
            below = info.path.split("/", base.count("/") + 1)[-1]
            yield Listed(f"{folder}/{below}", info.size, info.mtime.timestamp())
