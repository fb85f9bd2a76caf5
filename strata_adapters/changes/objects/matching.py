"""The objects that an `s3://` path names, by the rules for local files."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from strata_adapters.changes.file_listing import WILDCARD, delta_refusal, in_any_case, is_marker, is_scratch
from strata_adapters.changes.objects.client import Client, StoredObject
from strata_adapters.files import bucket_and_key

# Hadoop's stand-in for a folder.
_FOLDER_MARK = "_$folder$"


def matching(client: Client, path: str) -> dict[str, StoredObject]:
    """Each by its key below the path's fixed folder."""
    bucket, pattern = bucket_and_key(path)
    wildcard = WILDCARD.search(pattern)
    fixed = pattern[: wildcard.start()] if wildcard else pattern
    start = fixed.rfind("/") + 1
    wanted = in_any_case(pattern)[start:].split("/")
    listed = {}
    if wildcard or pattern[start:]:
        found = client.list(bucket, fixed, deep=len(wanted) > 1 or "**" in wanted)
        listed = {each.key[start:]: each for each in found if _is_file(each)}
    if pattern[start:] in listed:
        return {pattern[start:]: listed[pattern[start:]]}
    if wildcard:
        return {name: each for name, each in listed.items() if _is_match(name.split("/"), wanted)}
    folder = pattern.removesuffix("/") + "/" if pattern else ""
    below = {each.key[len(folder) :]: each for each in client.list(bucket, folder, deep=True) if _is_file(each)}
    if any(name.startswith("_delta_log/") for name in below):
        raise delta_refusal(path)
    return {name: each for name, each in below.items() if not any(map(_is_left_out, name.split("/")))}


def _is_file(listed: StoredObject) -> bool:
    return not listed.key.endswith(("/", _FOLDER_MARK))


def _is_left_out(part: str) -> bool:
    return part.startswith(".") or is_marker(part)


def _is_match(parts: Sequence[str], wanted: Sequence[str]) -> bool:
    return not any(is_scratch(part) and part not in wanted for part in parts) and _fits(parts, wanted)


def _fits(parts: Sequence[str], wanted: Sequence[str]) -> bool:
    """As in a shell, `*` stays within one folder, and no wildcard stands for a leading dot."""
    if not parts or not wanted:
        return not parts and not wanted
    is_hidden = parts[0].startswith(".") and not wanted[0].startswith(".")
    if wanted[0] == "**":
        goes_on = not is_hidden and (len(parts) == len(wanted) == 1 or _fits(parts[1:], wanted))
        return goes_on or _fits(parts, wanted[1:])
    return not is_hidden and fnmatchcase(parts[0], wanted[0]) and _fits(parts[1:], wanted[1:])
