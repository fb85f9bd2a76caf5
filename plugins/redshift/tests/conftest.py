"""PostgreSQL behind a relay that lets Redshift's driver log in. It knows nothing of Redshift's own SQL."""

import re
import socket
import socketserver
import struct
import threading
from contextlib import suppress

import pytest
from postgres_server import IN_URL, postgres_server

from strata_adapters import connect

KNOWN_PARAMETERS = (b"user", b"database", b"application_name")
LAYOUT = re.compile(rb' DISTSTYLE EVEN( COMPOUND SORTKEY \(("([^"]|"")*"(, )?)+\))?|\sWITH NO SCHEMA BINDING')
COLLATE = re.compile(rb"COLLATE\((.+?), '(case_\w+)'\)")
SHIMS = """
CREATE FUNCTION strtol(text, int) RETURNS bigint IMMUTABLE RETURN ('x' || lpad($1, 16, '0'))::bit(64)::bigint;
CREATE VIEW svv_relation_privileges AS
  SELECT table_schema::text AS namespace_name, table_name::text AS relation_name, privilege_type::text,
         'user' AS identity_type, grantee::text AS identity_name, is_grantable = 'YES' AS admin_option
  FROM information_schema.table_privileges WHERE grantee <> grantor;
CREATE COLLATION case_insensitive (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE COLLATION case_sensitive FROM "C";
CREATE VIEW svv_columns AS SELECT table_schema::text, table_name::text, column_name::text, collation_name::text
  FROM information_schema.columns;
CREATE VIEW svv_user_info AS SELECT usename::text AS user_name, usesuper AS superuser, 'RESTRICTED' AS syslog_access
  FROM pg_user;
CREATE VIEW svv_user_grants AS SELECT member::regrole::text AS user_name, roleid::regrole::text AS role_name
  FROM pg_auth_members;
CREATE VIEW svv_rls_relation AS SELECT schemaname::text AS relschema, tablename::text AS relname FROM pg_tables
  WHERE rowsecurity AND current_setting('is_superuser') = 'on';
CREATE TABLE svv_attached_masking_policy (schema_name text, table_name text);
CREATE VIEW svv_column_privileges AS SELECT relnamespace::regnamespace::text AS namespace_name,
  relname::text AS relation_name FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE attacl IS NOT NULL;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC
"""


class Relay(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        startup = self.rfile.read(struct.unpack("!i", self.rfile.read(4))[0] - 4)
        words = startup[4:].split(b"\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        kept = startup[:4] + b"".join(b"%s\0%s\0" % pair for pair in pairs if pair[0] in KNOWN_PARAMETERS) + b"\0"
        with socket.create_connection(("127.0.0.1", self.server.postgres_port)) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream.sendall(struct.pack("!i", len(kept) + 4) + kept)
            threading.Thread(target=pass_on, args=(upstream.makefile("rb"), self.request), daemon=True).start()
            pass_on(self.rfile, upstream)


def pass_on(reader, writer):
    with suppress(OSError, ValueError):
        while head := reader.read(5):
            body = reader.read(struct.unpack("!i", head[1:])[0] - 4)
            if body.startswith(b"server_version\0"):
                body = b"server_version\08.0.2\0"
            body = LAYOUT.sub(b"", body).replace(b"VARCHAR(MAX)", b"VARCHAR(65535)") if head[:1] == b"P" else body
            body = COLLATE.sub(rb"(\1 COLLATE \2)", body) if head[:1] == b"P" else body
            writer.sendall(head[:1] + struct.pack("!i", len(body) + 4) + body)
    with suppress(OSError):
        writer.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def stand_in():
    # Redshift takes a backslash in a string for an escape, as old PostgreSQL did.
    with (
        postgres_server("escape_string_warning=off", auth="md5") as port,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        with connect(f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres") as postgres:
            postgres.execute(SHIMS)
            postgres.execute("ALTER ROLE strata SET standard_conforming_strings = off")
        relay.postgres_port, relay.daemon_threads = port, True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"redshift://strata:{IN_URL}@127.0.0.1:{relay.server_address[1]}/postgres?ssl=false"
        relay.shutdown()
