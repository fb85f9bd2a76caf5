"""Sources and lakes on S3, with the requests that reach the store counted by a proxy."""

import gzip
import io
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import openpyxl
import pytest
from object_store_server import ACCESS_KEY, BUCKET, SECRET_KEY, ObjectStore, object_store_server
from watched_store import client, environment, watched

from strata_adapters.changes.objects.client import StoredObject
from strata_adapters.changes.objects.copies import Copies
from strata_adapters.cli import main
from strata_adapters.commands.watch import Watch
from support import actions, free_port, states

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("places on postgres")]

BY_DAY = "model m { from e  partition_by [day] }"


class Bucket:
    """A folder of one test's own in the store's bucket."""

    def __init__(self, s3, proxy):
        self.s3, self.proxy, self.prefix = s3, proxy, f"t{os.urandom(4).hex()}/"
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def put(self, name, content):
        self.s3.put_object(Bucket=BUCKET, Key=self.prefix + name, Body=content)

    def day(self, day, amount=1):
        self.put(f"{day}.csv", f"day,amount\n{day},{amount}\n")

    def delete(self, name):
        self.s3.delete_object(Bucket=BUCKET, Key=self.prefix + name)

    def source(self, pattern="*.csv", clauses="", name="e"):
        return f'source {name} {{ path: "{self.url}{pattern}" {clauses} }}\n'

    def fetched(self):
        return [key.removeprefix(self.prefix) for key in self.proxy.fetched()]


@pytest.fixture(scope="module")
def store():
    with object_store_server() as server, watched(server.s3_port) as proxy:
        yield client(server.s3_port), proxy


@pytest.fixture
def bucket(store, monkeypatch):
    s3, proxy = store
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in environment(proxy.port).items():
        monkeypatch.setenv(name, value)
    proxy.reset()
    return Bucket(s3, proxy)


@pytest.fixture
def built(box, bucket):
    """A model of two days' objects."""
    box.write(bucket.source() + BY_DAY)
    bucket.day(1), bucket.day(2)
    assert box.run().ok and bucket.fetched() == ["1.csv", "2.csv"]
    return box


def copies(box):
    return sorted(file.read_text() for file in (box.folder / ".strata/objects").rglob("*") if file.is_file())


def as_in_a_fresh_checkout(box):
    shutil.rmtree(box.folder / ".strata")


def query(box, sql):
    with box.project.query(sql) as result:
        return sorted(result.rows)


def test_only_new_and_changed_objects_are_fetched_even_with_no_copies(place, bucket):
    place.write(bucket.source() + BY_DAY)
    for day in (1, 2, 3):
        bucket.day(day)
    assert actions(place.run()) == {"m": "built"} and bucket.fetched() == ["1.csv", "2.csv", "3.csv"]

    as_in_a_fresh_checkout(place)
    bucket.day(1)  # the same bytes, at a later time
    assert states(place.project.status()) == {"m": "fresh"} and actions(place.run()) == {"m": "skipped"}
    assert bucket.fetched() == []

    bucket.day(4), bucket.day(2, amount=7), bucket.delete("3.csv")
    assert states(place.project.status()) == {"m": "stale"} and place.project.plan().ok
    assert place.run()["m"].partitions == [[2], [3], [4]]
    assert bucket.fetched() == ["2.csv", "4.csv"]
    assert place.select("select * from m") == [(1, 1), (2, 7), (4, 1)]
    assert place.project.verify()["m"].result == "equal"


def test_a_total_takes_in_a_new_object_without_the_others(box, bucket):
    box.write(bucket.source() + "model total { sql { select count(*) as n, sum(amount) as amount from e } }")
    bucket.put("old.csv", "amount\n" + "1\n" * 3)
    assert box.run(partial="always").ok
    as_in_a_fresh_checkout(box), bucket.fetched(), bucket.put("new.csv", "amount\n5\n")
    assert actions(box.run(partial="always")) == {"total": "refreshed"} and bucket.fetched() == ["new.csv"]
    assert box.rows("total") == [("4", "8")]


def test_every_format_with_hive_folders(box, bucket):
    book, workbook = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["n"]), book.active.append([5]), book.save(workbook)
    contents = {
        "parquet": box.parquet("local.parquet", "select 1 as n").read_bytes(),
        "csv.gz": gzip.compress(b"n\n2\n"),
        "tsv": "n\tword\n3\tcafé\n".encode("utf-16"),
        "json": '{"n": 4}',
        "xlsx": workbook.getvalue(),
    }
    for extension, content in contents.items():
        bucket.put(
            f"region=a%2Fb[*]/ds=2025-03-14/x=y.{extension.upper() if extension == 'json' else extension}", content
        )
    sources = "".join(bucket.source(f"**/*.{extension}", name=f"s{n}") for n, extension in enumerate(contents))
    union = " union all ".join(f"select n, region, ds from s{n}" for n in range(len(contents)))
    box.write(f"{sources} model m {{ sql {{ {union} }} }}")
    assert box.run().ok and len(bucket.fetched()) == len(contents)
    assert box.rows("m") == [(str(n), "a/b[*]", "2025-03-14") for n in range(1, 6)]


def test_a_path_names_the_same_objects_as_it_would_files(box, bucket):
    names = ["a.csv", "B.CSV", ".c.csv", "_d.csv", "a b+%20é#?.csv", "x/e.csv", "x/y/f.csv", "x/_temporary/g.csv"]
    for number, name in enumerate([*names, "x/.h/i.csv", "x2/j.csv", "[k].csv"]):
        bucket.put(name, text := f"n\n{number}\n"), box.write(text, f"data/{name}")
    bucket.put("x/empty/", "")
    patterns = ["*.csv", "**/*.csv", "*/*.csv", "x/**", "x", "x/", "", "a.csv", "[ab].csv", "[k].csv", "x?/j.csv", ".*"]
    declared = (
        bucket.source(each, "format: csv", f"s{n}") + f'source l{n} {{ path: "data/{each}" format: csv }}\n'
        for n, each in enumerate(patterns)
    )
    box.write("".join(declared) + "model m { from s0 }")
    remote, local = (
        query(box, " union all ".join(f"select '{each}', n from {kind}{n}" for n, each in enumerate(patterns)))
        for kind in "sl"
    )
    assert remote == local and {pattern for pattern, _ in remote} == set(patterns)


def test_a_listing_of_more_than_one_page(box, bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.put(f"{n}.log", ""), range(1000)))
    bucket.put("last.csv", "n\n1\n")
    box.write(bucket.source() + "model m { from e }")
    assert box.run()["m"].rows == 1 and bucket.proxy.listings == 2


def test_the_other_commands(built, bucket, capsys):
    def output_of(*words):
        assert main(list(words)) == 0
        return capsys.readouterr().out

    assert query(built, "select sum(amount) from e") == [(2,)]
    assert built.strata("explain", "m").code == 0
    assert f"'{bucket.url}*.csv'" in built.strata("compile").out
    assert f"{bucket.url}*.csv" in output_of("lineage", "m", "--project", str(built.folder), "--json")
    assert built.strata("run", "--full-refresh").code == 0 and bucket.fetched() == []
    as_in_a_fresh_checkout(built), bucket.day(3)
    assert built.strata("run", "--env", "dev", "--json").model("m")["rows"] == 3
    assert len(built.rows("m")) == 2 and bucket.fetched() == ["3.csv"]


def test_a_scripted_test_needs_no_store_and_leaves_the_copies(built, bucket):
    steps = ['given = "e"\nrows = [{ day = 9 }]', "run = true", 'expect = "m"\nrows = [{ day = 9 }]']
    built.write("".join(f"[[steps]]\n{step}\n" for step in steps), "tests/m.toml"), bucket.proxy.reset()
    assert built.strata("test").code == 0
    assert bucket.proxy.listings == 0 and len(copies(built)) == 2


def test_a_watch_lists_the_bucket_at_each_interval(built, bucket):
    def load():
        return built.project.graph(), ["m"], built.run

    bucket.proxy.reset()
    runs = iter(Watch(built.folder, load, timedelta(seconds=0.2), glance=timedelta(milliseconds=10)))
    assert actions(next(runs)[0]) == {"m": "skipped"}
    bucket.day(3)
    assert next(runs)[0]["m"].rows == 3 and bucket.proxy.listings == 2


def test_freshness_goes_by_the_time_of_the_newest_object(box, bucket):
    box.write(bucket.source(clauses="freshness 1h") + BY_DAY), bucket.day(1)
    assert box.run().ok and box.project.status().ok
    late = box.strata("status", "--now", (datetime.now(UTC) + timedelta(hours=2)).isoformat())
    assert late.out.startswith("late") and "its newest file was written" in late.out


@pytest.mark.parametrize("change", [lambda bucket: bucket.day(3, amount=9), lambda bucket: bucket.delete("3.csv")])
def test_an_object_that_changes_after_the_listing_fails_the_run(built, bucket, change):
    bucket.day(3)
    bucket.proxy.before = lambda key: change(bucket)
    failed = built.strata("run")
    assert failed.code == 1 and f"{bucket.url}3.csv cannot be fetched: it was changed" in failed.out + failed.err
    assert len(built.rows("m")) == len(copies(built)) == 2
    bucket.proxy.reset(), bucket.day(3)
    assert built.run().ok and built.rows("m")[-1] == ("3", "1")


def test_a_download_that_breaks_off_is_repeated(built, bucket):
    lengths = iter([-2, None])
    bucket.day(3, amount=123)
    bucket.proxy.body = lambda key, body: body[: next(lengths)]
    assert built.run().ok and bucket.fetched() == ["3.csv"] * 2 and built.rows("m")[-1] == ("3", "123")


def test_a_kill_in_mid_fetch_leaves_nothing_behind(built, bucket):
    bucket.day(3)
    killed = threading.Event()
    with built.start("run") as process:
        bucket.proxy.before = lambda key: (process.kill(), killed.set())
        process.communicate()
    assert killed.wait(5) and len(copies(built)) == 3
    bucket.proxy.reset()
    assert built.run()["m"].rows == 3 and copies(built) == [f"day,amount\n{day},1\n" for day in (1, 2, 3)]


def test_copies_are_private_and_go_with_their_objects(built, bucket):
    root = built.folder / ".strata/objects"
    assert [each.stat().st_mode & 0o77 for each in (root, *root.rglob("*")) if each == root or each.is_file()] == [
        0
    ] * 3
    bucket.day(1, amount=5), bucket.delete("2.csv")
    assert built.run().ok and copies(built) == ["day,amount\n1,5\n"]
    built.write("model m { sql { select 1 as n } }")
    assert built.run().ok and list(root.iterdir()) == []


def test_a_copy_stays_while_another_command_may_read_it(built, bucket):
    with built.project.query(
        "select day from e",
    ) as result:
        bucket.delete("2.csv")
        assert states(built.project.status()) == {"m": "stale"} and len(copies(built)) == 2
        assert sorted(result.rows) == [(1,), (2,)]
    assert built.run().ok and len(copies(built)) == 1


def test_a_project_that_cannot_keep_copies_uses_a_temporary_folder(box, bucket):
    box.write(bucket.source() + BY_DAY), box.write("", ".strata/objects"), bucket.day(1)
    assert box.run()["m"].rows == 1


def test_no_key_leads_out_of_the_folder_or_onto_another_copy(tmp_path):
    names = ["../../../x.csv", "/etc/x.csv", "a//x.csv", "a/./x.csv", "a", "a/x.csv", "A/x.csv", "..", "a\0\n\\..\\x"]
    names += ["é" * 500 + ".csv", "é" * 500 + "2.csv", "𝄞" * 200 + "/x.csv", "d/" * 500 + "x", "x." + "y" * 900]
    held = Copies(tmp_path)
    for name in names:
        listed = StoredObject("b", name, "tag", len(name.encode()), 0)
        held.make(held.place("s3://b", name, listed), listed, lambda each, to: to.write_text(each.key))
    held.close(None)
    assert sorted(each.read_text() for each in held.folder("s3://b").rglob("*") if each.is_file()) == sorted(names)


@pytest.mark.parametrize(
    ("path", "variables", "said"),
    [
        ("s3://no-such-bucket/*.csv", {}, "there is no such bucket"),
        ("{url}other/*.csv", {}, "no file matches s3://"),
        ("{url}*.csv", {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, "access is denied"),
        ("{url}*.csv", {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:{closed}"}, "the endpoint cannot be reached"),
        ("{url}*.csv", {"AWS_ENDPOINT_URL": "127.0.0.1"}, "the AWS settings cannot be used"),
        ("{url}*.csv", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials"),
        ("{url}*.csv", {"AWS_PROFILE": "absent"}, "profile was not found"),
        ("s3://me:a-wrong-secret@files/*.csv", {}, "the name of one bucket"),
    ],
)
def test_a_failure_is_explained_and_loses_nothing(built, bucket, monkeypatch, path, variables, said):
    built.write(f'source e {{ path: "{path.format(url=bucket.url)}" }}\n{BY_DAY}')
    for name, value in {"AWS_MAX_ATTEMPTS": "1", **variables}.items():
        monkeypatch.setenv(name, value.format(closed=free_port()))
    failed = built.strata("run")
    printed = failed.out + failed.err
    assert failed.code and said in printed and "project.strata:1:" in printed
    assert not any(each in printed for each in ("127.0.0.1", "a-wrong-secret", SECRET_KEY, ACCESS_KEY))
    assert len(built.rows("m")) == 2


def test_a_missing_library_and_a_damaged_object_are_named(built, bucket, monkeypatch):
    bucket.put("3.csv", "day,amount\n3,1\n3,1,1\n")
    printed = json.dumps(built.strata("run", "--json").json)
    assert f"{bucket.url}3.csv, line 3" in printed and ".strata/objects" not in printed
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    assert "pip install botocore" in json.dumps(built.strata("run", "--json").json)


def test_a_profile_gives_the_endpoint_and_the_credentials_and_neither_is_stored(
    box, bucket, monkeypatch, tmp_path_factory
):
    given = {name: os.environ[name] for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    lines = [f"{name.lower().replace('aws_endpoint', 'endpoint')} = {value}" for name, value in given.items()]
    (config := tmp_path_factory.mktemp("aws") / "config").write_text("\n".join(["[profile etl]", *lines]))
    for name in given:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config)), monkeypatch.setenv("AWS_PROFILE", "etl")
    box.write(bucket.source() + BY_DAY), bucket.day(1)
    assert box.run()["m"].rows == 1
    stored = b"".join(file.read_bytes() for file in box.folder.rglob("*") if file.is_file())
    assert not any(value.encode() in stored for value in given.values())


def test_the_library_is_not_imported_for_local_files(box):
    box.write('source e { path: "*.csv" }' + BY_DAY), box.write("day\n1\n", "1.csv")
    with box.start("run", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        _, imported = process.communicate()
    assert process.returncode == 0 and "strata_adapters.changes" in imported and "botocore" not in imported


LAKE = """
source e { path: "*.csv" }
model clean { from e  partition_by [day] }
model daily { partition_by [day]  sql { select day, max(amount) as most from clean group by 1 } }
model total { sql { select count(*) as n, sum(amount) as amount from clean } }
model by_user { sql { select id, max(amount) as most from clean group by id } }
"""


@pytest.mark.parametrize(("partial", "models"), [("auto", "+daily"), ("always", "clean+")])
def test_a_lake_fetches_only_the_files_of_what_changed(box, bucket, partial, models):
    def day(number, amount):
        box.write(f"day,id,amount\n{number},{number}1,{amount}\n{number},{number}2,1\n", f"{number}.csv")

    def rows_fetched_by_a_run():
        """The days in the data files, or else the users."""
        bucket.fetched()
        assert box.run(models, partial=partial).ok
        found = set()
        for key in (key for key in bucket.proxy.fetched() if key.endswith(".parquet")):
            (file := box.folder / "fetched").write_bytes(bucket.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read())
            rows = duckdb.read_parquet(str(file))
            for column in [name for name in ("day", "id") if name in rows.columns][:1]:
                found |= {value for (value,) in rows[column].fetchall()}
        return found

    files = ObjectStore(bucket.proxy.port, 0).query(bucket.prefix + "lake")
    box.write(f'warehouse = "iceberg://{box.folder}/lake?{files}"', "strata.toml"), box.write(LAKE)
    for number in range(1, 4):
        day(number, 1)
    assert box.run(models, partial=partial).ok
    day(4, 1)
    assert rows_fetched_by_a_run() == set()
    day(2, 9)
    # The users of the first build share a file, and those of the fourth day have their own.
    assert rows_fetched_by_a_run() == ({2} if partial == "auto" else {2, 11, 12, 21, 22, 31, 32})
    assert {each.result for each in box.project.verify(models).models} == {"equal"}
