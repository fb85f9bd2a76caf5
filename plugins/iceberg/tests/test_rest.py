"""What REST catalogs ask of a client: nested settings, and having each request to S3 signed."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from object_store_server import ACCESS_KEY, SECRET_KEY, TABLE_BUCKET

from strata_adapters.errors import ProjectError
from strata_adapters.warehouse import Settings
from strata_iceberg.address import parse_address
from strata_iceberg.catalogs import open_catalog
from support import Sandbox, tool_environment

ROOT = Path(__file__).parents[3]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, document = self.server.respond(self, body)
        content = json.dumps(document).encode() if document else b""
        self.send_response(status), self.send_header("Content-Length", len(content)), self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_HEAD = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(respond):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_gives_nested_settings(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    signed = []

    def respond(request, body):
        signed.append(request.headers["Authorization"])
        return 200, {"defaults": {}, "overrides": {}}

    def opened(query):
        return open_catalog(parse_address(Settings(f"iceberg+http://{host}?{query}")), read_only=True)

    with serving(respond) as host:
        catalog = opened("auth.type=basic&auth.basic.username=me&auth.basic.password=word&ssl.cabundle=ca.pem")
        assert (signed, catalog._session.verify) == (["Basic bWU6d29yZA=="], "ca.pem")
        for wrong in ("auth=basic", "auth.basic=x&auth.basic.username=me", "auth.type=basic&auth.basic.user=me"):
            with pytest.raises(ProjectError, match="of the warehouse URL"):
                opened(wrong)


def signature(asked):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.config import Config
    from botocore.credentials import Credentials

    request = AWSRequest(asked["method"], asked["uri"], {name: values[0] for name, values in asked["headers"].items()})
    request.context["client_config"] = Config(s3={"payload_signing_enabled": False})
    signer = S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", asked["region"])
    signer.payload = lambda _: "UNSIGNED-PAYLOAD"  # a signer never sees the body
    signer.add_auth(request)
    added = {name: [value] for name, value in request.headers.items() if name not in asked["headers"]}
    return {"uri": asked["uri"], "headers": added}


@pytest.mark.slow
@pytest.mark.xdist_group("iceberg-servers")
def test_a_catalog_that_signs_requests_and_hands_out_no_credentials(object_store, tmp_path):
    signed = set()

    def respond(request, body):
        if request.path == "/v1/aws/s3/sign":
            signed.add(json.loads(body)["method"])
            return 200, signature(json.loads(body))
        upstream = HTTPConnection("127.0.0.1", object_store.rest_port)
        upstream.request(request.command, request.path, body, {"Content-Type": "application/json"})
        response = upstream.getresponse()
        document = json.loads(response.read() or "{}")
        upstream.close()
        if "metadata" in document:
            document["config"] = {"s3.remote-signing-enabled": "true", "s3.signer": "S3V4RestSigner"}
            document.pop("storage-credentials", None)
        return response.status, document

    # s3fs pins botocore, which other plugins' drivers need too.
    ours = [f"--editable={ROOT / part}" for part in (".[catalog]", "plugins/duckdb", "plugins/iceberg[signing]")]
    python, box = tool_environment("signing", "--no-sources", *ours), Sandbox(tmp_path)
    box.write('source raw { path: "raw.csv" } model m { from raw  partition_by [ds] } model n { from m }')
    box.write("ds,n\n2025-01-01,1\n2025-01-02,2\n", "raw.csv")
    with serving(respond) as host:
        files = (
            f"warehouse=s3://{TABLE_BUCKET}/&prefix={TABLE_BUCKET}&s3.endpoint={object_store.properties['s3.endpoint']}"
        )
        box.write(
            f'warehouse = "iceberg+http://{host}?{files}&schema=signed&index=sqlite:///{tmp_path}/i"', "strata.toml"
        )
        for command in ("run", "verify"):
            done = subprocess.run([python, "-m", "strata_adapters", command, tmp_path], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    assert signed >= {"GET", "PUT"}
