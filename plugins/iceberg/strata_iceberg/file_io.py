"""Chooses how a table's files are reached. pyiceberg calls it with the properties that the catalog gave the table."""

from __future__ import annotations

from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.typedef import Properties

from strata_adapters.drivers import needs_driver


def open_io(properties: Properties) -> FileIO:
    """Arrow's is the faster, but only fsspec's can have the catalog sign each request."""
    if not (properties.get("s3.signer") or str(properties.get("s3.remote-signing-enabled")).lower() == "true"):
        return PyArrowFileIO(properties)
    with needs_driver("strata-iceberg[signing]"):
        import s3fs  # type: ignore[import-not-found]  # noqa: F401
    from pyiceberg.io.fsspec import FsspecFileIO

    return FsspecFileIO({"s3.signer": "S3V4RestSigner", **properties})
