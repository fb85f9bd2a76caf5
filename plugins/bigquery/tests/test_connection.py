"""The real client, against a mock on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from strata_adapters import ProjectError, WarehouseError, connect
from strata_adapters.errors import ConnectionFailed, Refusal
from strata_adapters.tables import Column, DataType, Kind, Relation
from strata_adapters.warehouse import Staged

TABLE = Relation("t", "models")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.jobs.append(job | {"authorization": self.headers.get("Authorization")})
        failure = self.server.failures.pop(0) if self.server.failures else None
        job["statistics"] = self.server.statistics
        self.answer(job | {"status": {"state": "DONE"} | ({"errorResult": failure} if failure else {})})

    def do_GET(self):
        if "/tables/" in self.path:
            self.answer(self.server.table)
        elif "/datasets/" in self.path:
            self.answer({"datasetReference": {"projectId": "p", "datasetId": "models"}} | self.server.dataset)
        else:
            self.answer({"jobComplete": True, "jobReference": self.server.jobs[-1]["jobReference"], "totalRows": "0"})

    def answer(self, body):
        if self.server.status is not None:
            self.send_response(self.server.status)
            self.end_headers()
            refusal = {"error": {"message": "Request had invalid authentication credentials."}}
            self.wfile.write(json.dumps(body if self.server.status == 200 else refusal).encode())

    def log_message(self, *words):
        pass


@pytest.fixture
def mock(monkeypatch):
    """With `status` None it hangs up. Each of `failures` fails one job."""
    monkeypatch.setattr("strata_bigquery.service._PAUSES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.jobs, server.failures, server.status = [], [], 200
        server.statistics, server.dataset = {"query": {"totalBytesProcessed": "4"}}, {}
        server.table = {"tableReference": {"projectId": "p", "datasetId": "models", "tableId": "t"}, "type": "TABLE"}
        server.table |= {"creationTime": "1", "lastModifiedTime": "2", "numRows": "3", "numBytes": "4"}
        server.url = f"bigquery://p/models?location=EU&timeout=1&endpoint=http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def marker(mock, options=""):
    with connect(mock.url + options) as warehouse:
        return warehouse.tables([TABLE])[TABLE].marker


def test_a_job_has_the_zone_a_label_and_a_limit_and_an_endpoint_gets_no_credentials(mock):
    with connect(mock.url + "&maximum_bytes_billed=99", timezone="Asia/Tokyo") as warehouse:
        warehouse.execute("SELECT 1")
    [job] = mock.jobs
    assert job["configuration"]["query"]["connectionProperties"] == [{"key": "time_zone", "value": "Asia/Tokyo"}]
    assert job["configuration"]["query"]["maximumBytesBilled"] == "99"
    assert job["configuration"]["labels"] == {"application": "strata"}
    assert (job["jobReference"]["location"], job["authorization"]) == ("EU", None)


def test_refused_credentials_are_one_message(mock):
    mock.status = 401
    with pytest.raises(ConnectionFailed, match="cannot sign in to BigQuery"):
        connect(mock.url).execute("SELECT 1")


def test_a_damaged_key_file_is_one_message_without_the_key(tmp_path, monkeypatch):
    (tmp_path / "key.json").write_text('{"type": "service_account", "private_key": "very-secret"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    with pytest.raises(ConnectionFailed, match="GOOGLE_APPLICATION_CREDENTIALS") as failure:
        connect("bigquery://p/models").execute("SELECT 1")
    assert "very-secret" not in str(failure.value)


def test_a_missing_driver_says_how_to_install_it(mock, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.bigquery", None)
    with pytest.raises(ProjectError, match="pip install 'google-cloud-bigquery'"):
        connect(mock.url).execute("SELECT 1")


def test_the_driver_is_imported_only_on_connecting():
    script = "import sys, strata_adapters; strata_adapters.connect('bigquery://p/d').close(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "strata_bigquery" in modules
    assert "google.cloud.bigquery" not in modules


def test_a_dropped_connection_is_one_message_and_starts_no_second_job(mock):
    mock.status = None
    with pytest.raises(ConnectionFailed, match="the connection to BigQuery failed"):
        connect(mock.url).execute("DELETE FROM t WHERE TRUE")
    assert len({job["jobReference"]["jobId"] for job in mock.jobs}) == 1


@pytest.mark.parametrize(
    ("sql", "reason", "message", "jobs"),
    [
        ("INSERT", "rateLimitExceeded", "Exceeded rate limits", 3),
        ("INSERT", "invalidQuery", "Transaction is aborted due to concurrent update against table t", 3),
        ("SELECT", "backendError", "Try again", 3),
        ("INSERT", "backendError", "Try again", 1),
        ("SELECT", "invalidQuery", "Unrecognized name", 1),
    ],
)
def test_a_failed_job_is_repeated_only_if_that_is_safe_and_may_help(mock, sql, reason, message, jobs):
    mock.failures = [{"reason": reason, "message": message}] * 3
    with pytest.raises(WarehouseError, match=message):
        connect(mock.url).execute(sql)
    assert len(mock.jobs) == jobs


def test_a_transaction_is_one_script_or_nothing(mock):
    with connect(mock.url) as warehouse:
        with pytest.raises(ZeroDivisionError), warehouse.transaction():
            warehouse.execute("INSERT 0")
            raise ZeroDivisionError
        with warehouse.transaction():
            warehouse.execute("DELETE 1")
            warehouse.execute("INSERT 2")
    [job] = mock.jobs
    statements = job["configuration"]["query"]["query"].split("\n;\n")
    assert statements == ["BEGIN TRANSACTION", "DELETE 1", "INSERT 2", "COMMIT TRANSACTION"]


def test_a_read_only_connection_sends_no_write(mock):
    with pytest.raises(WarehouseError, match="read-only"):
        connect(mock.url, read_only=True).execute("CREATE SCHEMA s")
    assert not mock.jobs


@pytest.mark.parametrize("name", ["creationTime", "lastModifiedTime", "numRows", "numBytes"])
def test_the_marker_follows_the_table_and_bills_nothing(mock, name):
    before = marker(mock)
    mock.table[name] = "9"
    assert marker(mock) not in (None, before)
    assert marker(mock, "&trust_metadata=false") is None
    assert all(job["configuration"]["dryRun"] for job in mock.jobs)


@pytest.mark.parametrize(
    "facts",
    [
        {"type": "VIEW"},
        {"type": "EXTERNAL"},
        {"biglakeConfiguration": {}},
        {"streamingBuffer": {}},
        {"tableConstraints": {"primaryKey": {}}},
        {"timePartitioning": {"type": "DAY", "expirationMs": "1"}},
    ],
)
def test_there_is_no_marker_where_it_could_mislead(mock, facts):
    mock.table |= facts
    assert marker(mock) is None


MASKED = {"name": "a", "type": "STRING", "policyTags": {"names": ["projects/p/taxonomies/1/policyTags/2"]}}
FILTERED = {"query": {"totalBytesProcessed": "4"}, "rowLevelSecurityStatistics": {"rowLevelSecurityApplied": True}}


def replace_with_other_columns(mock):
    with connect(mock.url) as warehouse:
        columns = (Column("other", DataType(Kind.DATE)),)
        warehouse.replace_table(Staged(Relation("stage", "s"), TABLE, columns, (), warehouse.tables([TABLE])[TABLE]))


@pytest.mark.parametrize(
    ("fields", "statistics", "lost"),
    [
        ([MASKED], None, "column policies"),
        ([{"name": "s", "type": "RECORD", "fields": [MASKED]}], None, "column policies"),
        ([], FILTERED, "row access policies"),
        ([], {"query": {}}, "row access policies"),
    ],
)
def test_a_table_under_a_policy_has_no_marker_and_is_neither_copied_nor_replaced(mock, fields, statistics, lost):
    mock.table["schema"], mock.statistics = {"fields": fields}, statistics or mock.statistics
    assert marker(mock) is None
    assert connect(mock.url).is_under_policy([TABLE])
    with pytest.raises(Refusal, match=f"would lose its {lost}"):
        replace_with_other_columns(mock)
    assert all(job["configuration"]["dryRun"] for job in mock.jobs)


def test_a_table_with_tags_is_not_replaced(mock):
    mock.table["resourceTags"] = {"p/sensitive": "yes"}
    with pytest.raises(Refusal, match="would lose its tags"):
        replace_with_other_columns(mock)


def test_an_expiry_that_the_owner_set_is_refused_and_an_inherited_one_is_lifted(mock):
    mock.table["timePartitioning"] = {"type": "DAY", "expirationMs": "7"}
    with pytest.raises(Refusal, match=r"the partitions of models\.t expire"):
        replace_with_other_columns(mock)
    mock.dataset["defaultPartitionExpirationMs"], mock.table["resourceTags"] = "7", {"stop": "here"}
    with pytest.raises(Refusal, match="tags"):
        replace_with_other_columns(mock)
    assert mock.jobs[0]["configuration"]["query"]["query"].endswith("(partition_expiration_days = NULL)")


def test_a_table_that_needs_a_partition_filter_keeps_its_marker(mock):
    mock.table |= {"requirePartitionFilter": True, "timePartitioning": {"type": "DAY", "field": "ds"}}
    assert marker(mock)
    assert mock.jobs[0]["configuration"]["query"]["query"].endswith("WHERE `ds` IS NULL")


def test_the_sandbox_is_named_as_the_cause(mock):
    said = "Billing has not been enabled for this project. DML queries are not allowed in the free tier."
    mock.failures = [{"reason": "billingNotEnabled", "message": said}]
    with pytest.raises(ConnectionFailed, match="Link a billing account"):
        connect(mock.url).execute("INSERT")


def test_receipts_can_go_to_another_dataset():
    assert connect("bigquery://p/d?state_dataset=eu_state").state_relation("receipts").schema == "eu_state"
    assert connect("bigquery://p/d").state_relation("receipts").schema == "strata_state"


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("bigquery://project", "a project and a dataset"),
        ("bigquery://me:top-secret@project/dataset", "never go in the URL"),
        ("bigquery://p/d?locaton=EU", "Did you mean 'location'"),
        ("bigquery://p/d?timeout=soon", "whole number"),
        ("bigquery://p/d?endpoint=localhost", "http://"),
    ],
)
def test_a_bad_url_says_what_is_wrong(url, said):
    with pytest.raises(ProjectError, match=said) as failure:
        connect(url)
    assert "secret" not in str(failure.value)
