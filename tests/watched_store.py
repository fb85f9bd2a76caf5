"""A proxy on loopback before an object store, which notes each request and can interfere with it."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from object_store_server import ACCESS_KEY, BUCKET, SECRET_KEY


def client(port):
    from botocore.session import Session

    endpoint = f"http://127.0.0.1:{port}"
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return Session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)


def environment(port):
    """What AWS's chain needs to reach a store on this port, and nothing else."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Watched(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.port = upstream, self.server_address[1]
        self.reset()

    def reset(self):
        self.listings, self._fetched = 0, []
        #: Called with the key before an object is read, and with its body after. The second gives what is sent.
        self.before, self.body = lambda key: None, lambda key, body: body

    def fetched(self):
        """The key of each GET of an object since the last call."""
        keys, self._fetched = self._fetched, []
        return sorted(keys)


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        is_listing = "list-type=" in query
        key = unquote(path).removeprefix(f"/{BUCKET}/") if self.command == "GET" and not is_listing else None
        server.listings += is_listing
        if key:
            server._fetched.append(key)
            server.before(key)
        with closing(HTTPConnection("127.0.0.1", server.upstream)) as upstream:
            # The signature covers Host, which therefore stays the proxy's.
            upstream.request(self.command, self.path, self._content(), dict(self.headers))
            answer = upstream.getresponse()
            whole = answer.read()
        body = server.body(key, whole) if key else whole
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", answer.getheader("Content-Length", len(whole)))
        self.close_connection = body != whole
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def _content(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(line := self.rfile.readline(), 16):
            content += line + self.rfile.read(size + 2)
        return content + line + self.rfile.readline()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def watched(upstream):
    with Watched(upstream) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
