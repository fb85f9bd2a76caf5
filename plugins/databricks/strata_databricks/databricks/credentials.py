"""Who Strata is to Databricks: a token, a service principal, or a person at a browser."""

from __future__ import annotations

import base64
import json
import os
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.request import Request, urlopen

from strata_adapters.errors import ConnectionFailed, ProjectError
from strata_adapters.redaction import remember_secret
from strata_databricks.address import Address

_RENEW_EARLY_SECONDS = 120
_TIMEOUT_SECONDS = 60


def credentials(address: Address, origin: str) -> dict[str, Any]:
    """The connector's arguments. What the URL says wins over the environment."""
    options = address.options
    if auth_type := options.get("auth_type"):
        from databricks.sql.experimental.oauth_persistence import OAuthPersistenceCache

        # It holds a browser login in memory, so that each thread's connection does not ask for another.
        return {"auth_type": auth_type, "experimental_oauth_persistence": OAuthPersistenceCache()}  # type: ignore[no-untyped-call]
    client_id = options.get("client_id") or os.environ.get("DATABRICKS_CLIENT_ID")
    secret = options.get("client_secret") or os.environ.get("DATABRICKS_CLIENT_SECRET")
    token = address.token or (None if "client_id" in options else os.environ.get("DATABRICKS_TOKEN"))
    if token:
        remember_secret(token)
        return {"access_token": token}
    if client_id and secret:
        remember_secret(secret)
        principal = _ServicePrincipal(origin, client_id, secret, options.get("ca_file"))
        return {"credentials_provider": principal}
    # Left to itself the connector would wait for a browser, which a scheduled run does not have.
    raise ProjectError(
        "there are no credentials for Databricks",
        hint="Set DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET;"
        " or add auth_type=databricks-oauth to the URL, to sign in with a browser.",
    )


class _ServicePrincipal:
    """OAuth with a client secret. https://docs.databricks.com/aws/en/dev-tools/auth/oauth-m2m.md"""

    def __init__(self, origin: str, client_id: str, secret: str, ca_file: str | None) -> None:
        basic = base64.b64encode(f"{client_id}:{secret}".encode()).decode()
        self._request = Request(f"{origin}/oidc/v1/token", b"grant_type=client_credentials&scope=all-apis")
        self._request.add_unredirected_header("Authorization", f"Basic {basic}")
        self._client_id = client_id
        self._ca_file = ca_file
        self._renewing = threading.Lock()
        self._renew()  # now, so that a wrong secret is reported as such and not as a failed request

    def auth_type(self) -> str:
        return "oauth-m2m"

    def __call__(self) -> Callable[[], dict[str, str]]:
        return self._headers

    def _headers(self) -> dict[str, str]:
        with self._renewing:
            if time.time() >= self._renew_at:
                self._renew()
            return {"Authorization": f"Bearer {self._token}"}

    def _renew(self) -> None:
        try:
            context = ssl.create_default_context(cafile=self._ca_file)
            with urlopen(self._request, timeout=_TIMEOUT_SECONDS, context=context) as response:
                grant = json.load(response)
            self._token: str = grant["access_token"]
            self._renew_at: float = time.time() + grant["expires_in"] - _RENEW_EARLY_SECONDS
        except (OSError, ValueError, KeyError) as error:
            raise ConnectionFailed(
                f"Databricks gave no token to the service principal {self._client_id}: {error}",
                hint="Check the host, the client id and the secret.",
            ) from None
        remember_secret(self._token)
