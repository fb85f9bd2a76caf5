"""BigQuery's API, through the vendor's client. Every failure leaves here as one of Strata's errors."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from strata_adapters.drivers import is_read, needs_driver
from strata_adapters.errors import ConnectionFailed, ScanRefused, StrataError, WarehouseError
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Loan
from strata_bigquery.address import Address

if TYPE_CHECKING:
    from google.cloud.bigquery import Client, QueryJob

#: An object of the REST API.
Resource = dict[str, Any]

_LABELS = {"application": "strata"}
# Limits on a table's updates count over ten seconds: https://docs.cloud.google.com/bigquery/quotas
_PAUSES = (1, 2, 4, 8, 16)
_THROTTLED = ("rateLimitExceeded", "jobRateLimitExceeded")
_CONFLICTS = ("due to concurrent update", "Could not serialize access")
_FAULTS = ("backendError", "internalError", "jobBackendError", "jobInternalError")
_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


class Service:
    """The client repeats a request that got no answer under the same job id, so that the job runs only once."""

    def __init__(self, address: Address, timezone: str, loan: Loan | None = None) -> None:
        self._loan = loan
        self._address = address
        self._timezone = timezone
        self._opening = threading.Lock()
        self._opened: Client | None = None
        self._location = address.location
        self._running: dict[int, QueryJob] = {}

    def query(self, sql: str) -> list[Sequence[Any]]:
        pauses = iter(_PAUSES)
        with self._calling() as client:
            while True:
                job = self._start(client, sql)
                self._running[id(job)] = job
                try:
                    return [tuple(row) for row in job.result(retry=self._patience()["retry"], job_retry=None)]
                except KeyboardInterrupt:
                    self.cancel()
                    raise
                except Exception:
                    pause = next(pauses, None)
                    if pause is None or not _may_repeat(sql, job.error_result):
                        raise
                    time.sleep(pause)
                finally:
                    del self._running[id(job)]

    def fields(self, select: str) -> list[Resource]:
        """The schema of a query, from a dry run, which is free."""
        with self._calling() as client:
            return [field.to_api_repr() for field in self._start(client, select, dry_run=True).schema or ()]

    def statistics(self, select: str) -> Resource:
        """What a dry run says of a query."""
        with self._calling() as client:
            # The client has no property for what it says of policies.
            return dict(self._start(client, select, dry_run=True)._properties.get("statistics", {}))

    def table(self, relation: Relation) -> Resource | None:
        with self._calling() as client:
            from google.api_core.exceptions import NotFound

            try:
                return client.get_table(self._reference(relation), **self._patience()).to_api_repr()
            except NotFound:
                return None

    def has_dataset(self, name: str) -> bool:
        with self._calling() as client:
            return self._dataset_location(client, name) is not None

    def datasets(self) -> list[str]:
        with self._calling() as client:
            return [each.dataset_id for each in client.list_datasets(self._address.project, **self._patience())]

    def tables_in(self, dataset: str) -> dict[str, str]:
        """The type of each."""
        with self._calling() as client:
            found = client.list_tables(f"{self._address.project}.{dataset}", **self._patience())
            return {each.table_id: each.table_type for each in found}

    def default_partition_expiry(self, relation: Relation) -> int | None:
        """In milliseconds, for new tables beside this one."""
        with self._calling() as client:
            dataset = client.get_dataset(
                f"{relation.catalog or self._address.project}.{relation.schema}", **self._patience()
            )
            return int(found) if (found := dataset.default_partition_expiration_ms) else None

    def grants(self, relation: Relation) -> list[Resource]:
        """The bindings of the table's own IAM policy."""
        with self._calling() as client:
            policy: Any = client.get_iam_policy(self._reference(relation), **self._patience())
            return list(policy.to_api_repr().get("bindings", ()))

    def set_grants(self, relation: Relation, bindings: Sequence[Resource]) -> None:
        with self._calling() as client:
            policy: Any = client.get_iam_policy(self._reference(relation), **self._patience())
            policy.bindings = list(bindings)
            client.set_iam_policy(self._reference(relation), policy, **self._patience())

    def upload(self, relation: Relation, names: Sequence[str], lines: IO[bytes]) -> None:
        """Make a table of text columns from lines of JSON."""
        with self._calling() as client:
            from google.cloud.bigquery import LoadJobConfig, SchemaField

            schema = [SchemaField(name, "STRING") for name in names]
            config = LoadJobConfig(source_format="NEWLINE_DELIMITED_JSON", schema=schema, labels=_LABELS)
            job = client.load_table_from_file(
                lines, self._reference(relation), rewind=True, job_config=config, location=self._location
            )
            job.result(retry=self._patience()["retry"])

    def cancel(self) -> None:
        for job in list(self._running.values()):
            with suppress(StrataError), self._calling():
                job.cancel(retry=None, timeout=self._address.timeout)

    def close(self) -> None:
        client: Any = self._opened
        self._opened = None
        if client is not None:
            client.close()

    def _start(self, client: Client, sql: str, dry_run: bool = False) -> QueryJob:
        from google.cloud.bigquery import ConnectionProperty, QueryJobConfig

        # https://cloud.google.com/bigquery/docs/reference/rest/v2/ConnectionProperty
        given = {} if self._loan else {"time_zone": self._timezone}  # dbt's jobs are in the project's default zone
        if client.project != self._address.project:
            given["dataset_project_id"] = self._address.project
        properties = [ConnectionProperty(name, value) for name, value in given.items()]
        config = QueryJobConfig(dry_run=dry_run, labels=_LABELS, connection_properties=properties)
        if self._loan and (reservation := getattr(self._loan.credentials, "reservation", None)):
            config.reservation = reservation
        if self._address.maximum_bytes_billed:
            config.maximum_bytes_billed = self._address.maximum_bytes_billed
        return client.query(
            sql, config, job_id_prefix="strata_", location=self._location, job_retry=None, **self._patience()
        )

    def _reference(self, relation: Relation) -> Any:
        from google.cloud.bigquery import DatasetReference

        return DatasetReference(relation.catalog or self._address.project, str(relation.schema)).table(relation.name)

    def _patience(self) -> dict[str, Any]:
        from google.cloud.bigquery import DEFAULT_RETRY

        return {"retry": DEFAULT_RETRY.with_timeout(self._address.timeout), "timeout": self._address.timeout}

    def _dataset_location(self, client: Client, name: str) -> str | None:
        from google.api_core.exceptions import NotFound

        try:
            return str(client.get_dataset(f"{self._address.project}.{name}", **self._patience()).location)
        except NotFound:
            return None

    def _client(self) -> Client:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery import Client

        with self._opening:
            if self._opened is None:
                options: dict[str, Any] = {}
                if endpoint := self._address.endpoint:
                    anonymous: Any = AnonymousCredentials
                    options = {"credentials": anonymous(), "client_options": {"api_endpoint": endpoint}}
                # A client has no session, so one that dbt opens serves every thread.
                client = self._loan.another() if self._loan else Client(self._address.project, **options)
                # A transaction cannot span locations, so the receipts must be made where the models are.
                self._location = self._location or self._dataset_location(client, self._address.dataset)
                self._opened = client
            return self._opened

    @contextmanager
    def _calling(self) -> Iterator[Client]:
        with needs_driver("google-cloud-bigquery"):
            import google.cloud.bigquery  # noqa: F401
            from google.api_core import exceptions
            from google.auth.exceptions import GoogleAuthError

        try:
            yield self._client()
        except (GoogleAuthError, exceptions.Unauthorized) as error:
            raise ConnectionFailed(f"cannot sign in to BigQuery: {_said(error)}", hint=_SIGN_IN) from None
        except exceptions.GoogleAPICallError as error:
            raise _refusal(_said(error)) from None
        except (exceptions.RetryError, OSError) as error:
            cause = _said(getattr(error, "cause", None) or error)
            raise ConnectionFailed(f"the connection to BigQuery failed: {cause}", hint="Run again.") from None


def _refusal(words: str) -> StrataError:
    if "Billing has not been enabled" in words:
        hint = (
            "Strata needs INSERT and DELETE, which the BigQuery sandbox refuses. Link a billing account to the project."
        )
        return ConnectionFailed(words, hint=hint)
    return ScanRefused(words) if "without a filter over column" in words else WarehouseError(words)


def _may_repeat(sql: str, failure: Resource | None) -> bool:
    """A job that was throttled or lost a conflict did nothing. After a fault that is unknown, so only reads repeat."""
    reason, message = (failure or {}).get("reason"), (failure or {}).get("message", "")
    return reason in _THROTTLED or any(words in message for words in _CONFLICTS) or (reason in _FAULTS and is_read(sql))


def _said(error: BaseException) -> str:
    """BigQuery's own words, without the request and the statement that the client adds."""
    details = [each["message"] for each in getattr(error, "errors", ()) if isinstance(each, dict) and "message" in each]
    return " ".join(str(details[0] if details else getattr(error, "message", None) or error).split())
