"""Reads a `bigquery://` URL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from strata_adapters.drivers import url_options
from strata_adapters.errors import ProjectError
from strata_adapters.warehouse import Loan

# A project's id may start with a domain, as in example.com:project.
_URL = re.compile(r"\w+://((?:[\w-]+\.[\w.-]+:)?[\w-]+)/(\w+)/?(?:\?(.*))?", re.ASCII)
_NUMBERS = ("maximum_bytes_billed", "timeout")
_PARAMETERS = (*_NUMBERS, "endpoint", "location", "state_dataset", "trust_metadata")


@dataclass(frozen=True)
class Address:
    project: str
    dataset: str
    location: str | None = None
    state_dataset: str | None = None
    #: An emulator's URL. It is never sent credentials.
    endpoint: str | None = None
    maximum_bytes_billed: int | None = None
    #: For how many seconds a request that gets no answer is repeated.
    timeout: int = 120
    trust_metadata: bool = True

    @classmethod
    def of(cls, loan: Loan) -> Address:
        profile = loan.credentials
        return cls(str(loan.database), loan.schema, profile.location, maximum_bytes_billed=profile.maximum_bytes_billed)

    @classmethod
    def parse(cls, url: str) -> Address:
        match = _URL.fullmatch(url)
        if match is None:
            hint = "Write bigquery://project/dataset?location=EU. Credentials never go in the URL."
            raise ProjectError("the BigQuery URL does not name a project and a dataset", hint=hint)
        options = url_options("BigQuery", dict(parse_qsl(match[3] or "")), _PARAMETERS, _NUMBERS)
        if not options.get("endpoint", "http://").startswith(("http://", "https://")):
            raise ProjectError("endpoint in the BigQuery URL must start with http:// or https://")
        return cls(unquote(match[1]), match[2], **options | {"timeout": options.get("timeout") or cls.timeout})
