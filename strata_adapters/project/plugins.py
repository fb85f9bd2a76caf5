"""Finds plugins by their entry points. Only the plugin that is asked for is imported, where its name tells."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import pluggy

from strata_adapters import hookspecs
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.redaction import redact, remember_url_secrets
from strata_adapters.warehouse import Settings, Warehouse

if TYPE_CHECKING:
    from strata_adapters.store import TableStore

_DEFAULT_SCHEME = "duckdb"
DEFAULT_URL = f"warehouse.{_DEFAULT_SCHEME}"
IN_MEMORY_URL = f"{_DEFAULT_SCHEME}://:memory:"
#: Where one of Strata's own plugins is not named after a scheme that it opens.
_PLUGIN_OF_SCHEME = {"postgresql": "postgres", "spark": "databricks"}
_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")


@dataclass(frozen=True)
class Plugin:
    """One entry point, and what it brought or why it did not load."""

    name: str
    distribution: str
    version: str
    dialects: tuple[Dialect, ...] = ()
    warehouses: tuple[type[Warehouse], ...] = ()
    stores: tuple[type[TableStore], ...] = ()
    error: str | None = None
    #: Its hook `strata_grant`, if it has one.
    grant: Callable[..., str | None] | None = None

    @property
    def openers(self) -> tuple[type[Warehouse] | type[TableStore], ...]:
        return (*self.warehouses, *self.stores)

    @property
    def schemes(self) -> list[str]:
        return [scheme for kind in self.openers for scheme in kind.schemes]


def installed_plugins(first: str = "") -> Iterator[Plugin]:
    """Every plugin, loaded one at a time, starting with the one named `first`."""
    for entry in sorted(_entry_points(_import_folders()), key=lambda entry: (entry.name != first, entry.name)):
        yield _load(entry)


def get_dialect(name: str) -> Dialect:
    """The dialect of this name. It needs no driver and no connection."""
    seen = []
    for plugin in installed_plugins(name.lower()):
        for dialect in plugin.dialects:
            if dialect.name == name.lower():
                return dialect
        seen.append(plugin)
    raise _missing("dialect", name.lower(), seen, [dialect.name for plugin in seen for dialect in plugin.dialects])


def resolve_url(url: str) -> tuple[str, type[Warehouse] | type[TableStore]]:
    """A URL or the path of a `.duckdb` file, as a URL, and the class that opens it."""
    remember_url_secrets(url)
    if url.lower().endswith(f".{_DEFAULT_SCHEME}") and not _SCHEME.match(url):
        url = f"{_DEFAULT_SCHEME}://{url}"
    match = _SCHEME.match(url)
    if match is None:
        # Text that is no URL may still be a connection string with a password in it.
        shown = f"'{url}'" if re.fullmatch(r"[\w./\\ -]*", url) else "the warehouse setting"
        raise ProjectError(
            f"{shown} names no warehouse", hint=f"Give a URL (scheme://…), or a path that ends in .{_DEFAULT_SCHEME}."
        )
    return url, _class_for(match[1].lower())


def warehouse_class(scheme: str) -> type[Warehouse]:
    kind = _class_for(scheme)
    if not issubclass(kind, Warehouse):
        raise ProjectError(f"{scheme} is a lake, which only a URL can name", hint=f"Use --warehouse {scheme}://…")
    return kind


def local_engine(timezone: str) -> Warehouse:
    """An empty database in memory, to read local files for a warehouse that cannot."""
    return warehouse_class(_DEFAULT_SCHEME)(Settings(IN_MEMORY_URL, timezone))


def _class_for(scheme: str) -> type[Warehouse] | type[TableStore]:
    seen, family = [], scheme.partition("+")[0]
    name = _PLUGIN_OF_SCHEME.get(family, family)
    for plugin in installed_plugins(name):
        for kind in plugin.openers:
            if scheme in kind.schemes:
                return kind
        seen.append(plugin)
    known = [name for plugin in seen for name in plugin.schemes]
    if family in known:
        raise ProjectError(f"there is no URL scheme '{scheme}'", hint=f"Installed: {', '.join(known)}.")
    raise _missing("warehouse", name, seen, known)


def _import_folders() -> tuple[tuple[int, int, int], ...]:
    """Each folder's identity and time, which installing or removing a package changes."""
    found = []
    for folder in sys.path:
        with suppress(OSError):
            status = Path(folder).stat()
            found.append((status.st_dev, status.st_ino, status.st_mtime_ns))
    return tuple(found)


@lru_cache(maxsize=1)
def _entry_points(folders: object) -> metadata.EntryPoints:
    """Reads a file of every installed package, so it is done again only for other `folders`."""
    return metadata.entry_points(group="strata")


def _load(entry: metadata.EntryPoint) -> Plugin:
    about = (entry.name, *((entry.dist.name, entry.dist.version) if entry.dist else ("", "")))
    try:
        module = entry.load()
        wanted = getattr(module, "STRATA_API", hookspecs.API_VERSION)
        if wanted != hookspecs.API_VERSION:
            older = "the plugin" if wanted < hookspecs.API_VERSION else "strata-adapters"
            cause = f"it was written for version {wanted} of the hook API, and this is version {hookspecs.API_VERSION}"
            return Plugin(*about, error=f"{cause}; upgrade {older}")
        manager = pluggy.PluginManager("strata")
        manager.add_hookspecs(hookspecs)
        manager.register(module, entry.name)
        manager.check_pending()
        dialects = tuple(dialect for brought in manager.hook.strata_dialects() for dialect in brought)
        warehouses = tuple(warehouse for brought in manager.hook.strata_warehouses() for warehouse in brought)
        stores = tuple(store for brought in manager.hook.strata_stores() for store in brought)
        named = all(each.schemes for each in (*warehouses, *stores))
        if not all(isinstance(each, Dialect) for each in dialects) or not named:
            return Plugin(*about, error="its hooks must return lists of Dialect objects and of Warehouse classes")
    except (Exception, SystemExit) as error:
        return Plugin(*about, error=redact(f"{type(error).__name__}: {error}"))
    grant = manager.hook.strata_grant
    return Plugin(*about, dialects, warehouses, stores, grant=grant if grant.get_hookimpls() else None)


def _missing(kind: str, name: str, plugins: list[Plugin], choices: list[str]) -> ProjectError:
    for plugin in plugins:
        if plugin.error and plugin.name == name:
            hint = f"Reinstall or upgrade {plugin.distribution}."
            return ProjectError(f"the plugin '{name}' failed to load: {plugin.error}", hint=hint)
    hints = [did_you_mean(name, choices), f"Installed: {', '.join(choices) or 'none'}."]
    hints += [f"The plugin '{plugin.name}' failed to load: {plugin.error}" for plugin in plugins if plugin.error]
    hints.append(f"If strata-{name} is one of Strata's own plugins, install it with:\n  {_install_line(name)}")
    return ProjectError(f"the {kind} '{name}' needs the plugin strata-{name}", hint="\n".join(filter(None, hints)))


def _install_line(name: str) -> str:
    """Install a plugin from wherever the core came from. The bare name could fetch a stranger's package."""
    core = metadata.distribution("strata-adapters")
    origin = json.loads(core.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    local = Path(unquote(urlsplit(url).path))
    if "vcs_info" in origin:
        what = f"git+{url}@{origin['vcs_info']['commit_id']}#subdirectory=plugins/{name}"
    elif "dir_info" in origin:
        what = str(local / "plugins" / name)
    elif wheels := sorted(local.parent.glob(f"strata_{name}-*.whl")) if url.startswith("file:") else []:
        what = str(wheels[-1])
    else:
        what = f"STRATA_CHECKOUT/plugins/{name}"
    python = shlex.quote(sys.executable)
    with_uv = (core.read_text("INSTALLER") or "").strip() == "uv"
    return f"{f'uv pip install -p {python}' if with_uv else f'{python} -m pip install'} {shlex.quote(what)}"
