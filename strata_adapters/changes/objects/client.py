"""Lists and fetches objects with botocore. Its errors quote the endpoint, so none of their text is passed on."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from strata_adapters.drivers import retrying
from strata_adapters.errors import ModelError

TRANSFERS = 8
_CONNECT_SECONDS = 10
_CHUNK = 1 << 20
_KEPT = "The tables that read it were left as they are."
_SETTINGS = "Check AWS_ENDPOINT_URL, AWS_REGION and AWS_PROFILE."
_DENIED = "Check the credentials, and that they allow s3:ListBucket and s3:GetObject."
_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}


@dataclass(frozen=True)
class StoredObject:
    bucket: str
    key: str
    etag: str
    size: int
    modified_ns: int

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def version(self) -> str:
        return f"{self.size}:{self.etag}"


class NoBucket(ModelError):
    """And so none of its objects is left."""


class Client:
    """The endpoint, the region and the credentials are those of AWS's own chain."""

    def __init__(self) -> None:
        try:
            from botocore.config import Config  # type: ignore[import-untyped]
            from botocore.session import Session  # type: ignore[import-untyped]
        except ImportError as error:
            problem = f"files on S3 need botocore, which cannot be imported: {error}"
            raise ModelError(problem, hint="Install it: pip install botocore") from None
        config = Config(connect_timeout=_CONNECT_SECONDS, max_pool_connections=TRANSFERS, retries={"mode": "standard"})
        with _explained("S3 cannot be used"):
            # AWS's other tools read AWS_REGION, and botocore does not.
            self._s3 = Session().create_client("s3", region_name=os.environ.get("AWS_REGION") or None, config=config)

    def list(self, bucket: str, prefix: str, *, deep: bool) -> Iterator[StoredObject]:
        """The objects whose keys start with `prefix`. Unless it is `deep`, only those with no further `/`."""
        asked = {"Bucket": bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
        with _explained(f"s3://{bucket}/{prefix} cannot be listed"):
            for page in self._s3.get_paginator("list_objects_v2").paginate(**asked):
                for each in page.get("Contents", ()):
                    written = int(each["LastModified"].timestamp() * 1e9)
                    yield StoredObject(bucket, each["Key"], each.get("ETag", "").strip('"'), each["Size"], written)

    def fetch(self, listed: StoredObject, target: Path) -> None:
        """Write the object as it was listed, or fail."""
        from botocore import exceptions  # type: ignore[import-untyped]

        def attempt() -> None:
            answer = self._s3.get_object(Bucket=listed.bucket, Key=listed.key, IfMatch=f'"{listed.etag}"')
            with closing(answer["Body"]) as body, target.open("wb") as out:
                # Not every store heeds the condition.
                if answer.get("ETag", "").strip('"') != listed.etag:
                    raise _changed(failure)
                shutil.copyfileobj(body, out, _CHUNK)
                if out.tell() != listed.size:
                    raise _changed(failure)
                out.flush()
                os.fsync(out.fileno())

        # botocore repeats a request that fails, but not one whose body breaks off.
        broke_off = (exceptions.ResponseStreamingError, exceptions.IncompleteReadError)
        with _explained(failure := f"{listed.url} cannot be fetched"):
            retrying(attempt, lambda error: isinstance(error, broke_off))

    def close(self) -> None:
        self._s3.close()


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(failure, str(error.response.get("Error", {}).get("Code"))) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        cause, hint = _cause(error)
        raise ModelError(f"{failure}: {cause}", hint=f"{hint} {_KEPT}") from None


def _refusal(failure: str, code: str) -> ModelError:
    if code in ("PreconditionFailed", "412", "NoSuchKey"):
        return _changed(failure)
    if code == "NoSuchBucket":
        return NoBucket(f"{failure}: there is no such bucket", hint=f"{_SETTINGS} {_KEPT}")
    if code in ("AccessDenied", "403", *_BAD_CREDENTIALS):
        return ModelError(f"{failure}: access is denied ({code})", hint=f"{_DENIED} {_KEPT}")
    return ModelError(f"{failure}: the store answered {code}", hint=_KEPT)


def _cause(error: Exception) -> tuple[str, str]:
    from botocore import exceptions

    kind = type(error).__name__
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return "no AWS credentials were found", "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
    if isinstance(error, exceptions.ProfileNotFound):
        return "the AWS profile was not found", "Check AWS_PROFILE."
    if isinstance(error, exceptions.SSLError):
        return "no secure connection to the endpoint can be made", "Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE."
    if isinstance(error, exceptions.ConnectionError):
        return "the endpoint cannot be reached", _SETTINGS
    if isinstance(error, exceptions.HTTPClientError | exceptions.IncompleteReadError):
        return f"the connection to the endpoint broke ({kind})", "Run again."
    return f"the AWS settings cannot be used ({kind})", f"{_SETTINGS} A login may have expired."


def _changed(failure: str) -> ModelError:
    return ModelError(f"{failure}: it was changed or removed after it was listed", hint=f"Run again. {_KEPT}")
