"""A source's objects as local files, each fetched when it is first read."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from strata_adapters.changes.file_listing import Listing, SourceFile, no_match, path_position
from strata_adapters.changes.objects.client import TRANSFERS, Client, NoBucket, StoredObject
from strata_adapters.changes.objects.copies import Copies
from strata_adapters.changes.objects.matching import matching
from strata_adapters.errors import ModelError
from strata_adapters.project.graph import Source


@dataclass(frozen=True)
class ObjectFile(SourceFile):
    stored: StoredObject

    @property
    def version(self) -> str:
        return self.stored.version

    @property
    def moved(self) -> bool:
        """Only the version that was listed is ever read."""
        return False

    def content(self) -> str:
        return self.version


class ObjectSources:
    """What the sources of one command share."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._copies: Copies | None = None
        self._client: Client | None = None

    def list(self, source: Source) -> Listing:
        [path] = source.patterns
        copies = self._copies = self._copies or Copies(self._project)
        try:
            client = self._client = self._client or Client()
            files = {
                each.url: ObjectFile(copies.place(path, name, each), each.size, each.modified_ns, each)
                for name, each in sorted(matching(client, path).items())
            }
            if untagged := next((url for url, file in files.items() if not file.stored.etag), None):
                raise ModelError(f"the store gives no ETag for {untagged}, so its changes cannot be told")
        except ModelError as error:
            if isinstance(error, NoBucket):
                copies.keep_only(path, ())
            problem = f"source {source.name}: {error.message}"
            raise ModelError(problem, hint=error.hint, position=path_position(source)) from None
        copies.keep_only(path, (file.path for file in files.values()))
        if not files:
            raise no_match(source, path, "Keys are matched with their case.")
        return _ObjectListing(path, files, client, copies)

    def close(self, paths: Collection[str] | None) -> None:
        """With the `paths` of all the project's sources, the copies of any other go."""
        if self._client:
            self._client.close()
        if self._copies or (paths is not None and Copies.exist(self._project)):
            (self._copies or Copies(self._project)).close(paths)
        self._client = self._copies = None


class _ObjectListing(Listing):
    def __init__(self, path: str, files: Mapping[str, ObjectFile], client: Client, copies: Copies) -> None:
        super().__init__(files, str(copies.folder(path)))
        self._path = path
        self._objects = files
        self._client = client
        self._copies = copies
        self._fetched: set[str] = set()

    def fetch(self, names: Collection[str]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        def fetch_one(name: str) -> None:
            file = self._objects[name]
            self._copies.make(file.path, file.stored, self._client.fetch)
            self._fetched.add(name)

        if missing := [name for name in names if name not in self._fetched]:
            with ThreadPoolExecutor(TRANSFERS) as pool:
                list(pool.map(fetch_one, missing))

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            urls = {file.path: url for url, file in self.files.items() if file.path in f"{error.message}{error.hint}"}
            urls[self.base] = self._path
            places = re.compile("|".join(map(re.escape, urls)))
            message, hint, outline = (
                places.sub(lambda found: urls[found[0]], text)
                for text in (error.message, error.hint or "", error.outline)
            )
            raise ModelError(message, hint=hint or None, position=error.position, outline=outline) from None
