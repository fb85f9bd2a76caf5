"""The commands: their output, their exit codes, and what they leave behind."""

import contextlib
import os
import pty

import pytest

from support import actions

NOW = "2025-03-15T06:00:00Z"
TARGETS = '[targets.dev]\nwarehouse = "dev.duckdb"\n[targets.prod]\nwarehouse = "{{ env_var(\'PROD\') }}"\n'


@pytest.fixture
def demo(box):
    assert box.strata("init").code == 0
    return box


def files(box):
    history = (".gitignore", "history.sqlite")
    return {file: file.read_bytes() for file in box.folder.rglob("*") if file.is_file() and file.name not in history}


def add_order(box):
    box.write("id,ordered_at,amount\n6,2025-03-14 10:00:00,5\n", "data/more.csv")


def test_init_overwrites_nothing(demo):
    demo.write("# mine", "strata.toml")
    before = files(demo)
    done = demo.strata("init", "--json")
    assert (done.code, done.json["ok"], files(demo)) == (2, False, before)


def test_run_and_plan_as_json(demo):
    assert demo.strata("run", "--json", "--now", NOW).model("daily_sales")["partitions"] is None
    add_order(demo)
    for command, child in (("plan", "pending"), ("run", "built")):
        done = demo.strata(command, "--json", "--now", NOW)
        daily = done.model("daily_sales")
        assert (done.code, done.err, done.json["ok"]) == (0, "", True)
        assert (daily["action"], daily["partitions"]) == ("refreshed", [["2025-03-14"]])
        assert daily["reasons"] == [{"code": "input_changed", "detail": "orders: 1 file added"}]
        assert isinstance(daily["seconds"], float)
        assert done.model("best_day")["action"] == child


def test_status_as_json_and_as_a_check(demo):
    assert [demo.strata("status", *words).code for words in ([], ["--check"])] == [0, 1]
    demo.run(now=NOW)
    assert demo.strata("status", "--check", "--now", NOW).code == 0
    done = demo.strata("status", "--json", "--check", "--now", "2025-03-17T06:00:00Z")
    assert done.code == 1
    expected = {
        "state": "stale",
        "reasons": [{"code": "expired", "detail": "built 2 d ago; allowed 1 d"}],
        "age_seconds": 172800,
        "built_at": NOW,
    }
    assert {key: done.model("daily_sales")[key] for key in expected} == expected


@pytest.mark.parametrize("command", ["plan", "status", "verify", "compile", "explain daily_sales"])
def test_looking_writes_nothing_but_the_history(demo, command):
    before = files(demo)
    assert demo.strata(command, "--json").json
    assert files(demo) == before
    demo.run()
    add_order(demo)
    before = files(demo)
    assert demo.strata(command).out
    assert files(demo) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--select", "daily_sale"], "Did you mean 'daily_sales'?"),
        (["--ful-refresh"], "Did you mean '--full-refresh'?"),
        (["--now", "yesterday"], "is not an instant"),
        (["--freshness", "dayly"], "Did you mean 'daily'?"),
        (["--threads", "0"], "1 or more"),
        (["--var", "region"], "NAME=VALUE"),
        (["--target", "prod"], "no target named 'prod'"),
        (["--warehouse", "somewhere"], "names no warehouse"),
    ],
)
def test_a_mistake_in_the_command_exits_2(demo, words, message):
    done = demo.strata("run", "--json", *words)
    assert (done.code, done.json["ok"], done.json["models"]) == (2, False, [])
    assert message in done.err
    assert not demo.database.exists()


def test_a_mistake_in_the_project_has_its_place_in_json(box):
    box.write("model m {\n  partiton_by [ds] from t }")
    done = box.strata("run", "--json")
    error = done.json["error"]
    assert (done.code, error["line"], error["column"]) == (2, 2, 3)
    assert "partition_by" in error["hint"]


def test_the_warehouse_comes_from_the_flag_then_the_environment_then_a_target(demo, monkeypatch):
    def made(*words):
        assert demo.strata("run", *words).code == 0
        [file] = demo.folder.glob("*.duckdb")
        file.unlink()
        return file.stem

    demo.write(TARGETS, "strata.toml")
    assert "several targets and no default" in demo.strata("run").err
    assert made("--target", "dev") == "dev"
    assert "PROD" in demo.strata("run", "--target", "prod").err
    monkeypatch.setenv("PROD", "prod.duckdb")
    monkeypatch.setenv("STRATA_WAREHOUSE", str(demo.folder / "environment.duckdb"))
    assert made() == "environment"
    assert made("--target", "prod") == "prod"
    assert made("--warehouse", str(demo.folder / "flag.duckdb")) == "flag"


def test_a_variable_on_the_command_line_wins_and_redefines_the_model(box):
    box.write("[vars]\nn = 1", "strata.toml")
    box.write("model m { sql { select {{ var('n') + 1 }} as x } }")
    box.run()
    assert "definition_changed" in box.strata("run", "--var", "n=7").out
    assert box.rows("m") == [("8",)]


def test_a_secret_is_neither_printed_nor_stored(box, monkeypatch):
    secret = "hunter2-kq7x"
    monkeypatch.setenv("API_TOKEN", secret)
    box.write("""model hashed { sql { select md5('{{ env_var("API_TOKEN") }}') as x } }
                 model broken { sql { select '{{ env_var("API_TOKEN") }}'::int as x } }""")
    commands = ("run", "plan", "status", "verify", "compile", "explain hashed")
    printed = [box.strata(command, *words) for command in commands for words in ([], ["--json"])]
    assert printed[0].code == 1 and len(box.rows("hashed")) == 1
    assert not [done for done in printed if secret in done.out + done.err]
    assert not [file for file, content in files(box).items() if secret.encode() in content]
    for schema, table in box.sql("SELECT schema_name, table_name FROM duckdb_tables()"):
        assert secret not in str(box.rows(f"{schema}.{table}"))


def test_a_password_in_a_url_is_not_printed(demo):
    done = demo.strata("run", "--json", "--warehouse", "nowhere://me:pa55-w0rd@localhost/db")
    assert done.code == 2
    assert "pa55-w0rd" not in done.out + done.err


def test_compile_needs_no_connection_and_prints_sql_that_runs(demo):
    demo.write(TARGETS.replace("[targets.dev]", 'default_target = "prod"\n[targets.dev]'), "strata.toml")
    done = demo.strata("compile", "--dialect", "duckdb")
    assert (done.code, list(demo.folder.glob("*.duckdb"))) == (0, [])
    demo.sql(done.out)
    assert demo.rows("best_day") == [("2025-03-14", "90")]


def test_a_pipe_gets_plain_lines(demo):
    out, err = demo.start("run").communicate()
    assert [line.split()[:2] for line in out.splitlines()] == [
        ["built", "daily_sales"],
        ["built", "best_day"],
        ["2", "built"],
    ]
    assert "\x1b" not in out + err


def test_a_terminal_gets_live_progress(demo):
    screen, terminal = pty.openpty()
    process = demo.start("run", stdout=terminal, env={**os.environ, "TERM": "xterm-256color"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the terminal was closed
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert all(word in shown for word in (b"\x1b[", b"0 done", b"daily_sales", b"2 built"))


def test_a_run_with_nothing_to_do_imports_no_parser(demo):
    demo.start("run").communicate()
    out, imports = demo.start("run", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).communicate()
    packages = {line.split("|")[-1].strip().split(".")[0] for line in imports.splitlines()}
    assert "2 skipped" in out and "strata_duckdb" in packages
    assert not packages & {"sqlglot", "jinja2", "rich", "pandas"}


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: b"\xff\x00", lambda old: old[:-20], lambda old: old.replace(b"sum(", b"max(")],
    ids=["empty", "binary", "cut", "edited"],
)
def test_a_damaged_cache_is_ignored(demo, damage):
    demo.run()
    cache = demo.folder / ".strata" / "cache.json"
    cache.write_bytes(damage(cache.read_bytes()))
    assert set(actions(demo.run()).values()) == {"skipped"}
    add_order(demo)
    demo.run()
    assert demo.rows("best_day") == [("2025-03-14", "95")]
