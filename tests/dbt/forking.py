"""Runs in dbt's environment. It imports dbt once, and forks for each command, which saves two seconds each time.

A request is a line of JSON on standard input. The answer is a line with the exit code.
"""

import json
import os
import sys
import time
import traceback

import dbt.adapters.duckdb
import dbt.adapters.postgres
import dbt.cli.main

import strata_adapters.cli


def command(program, words, folder, environment, out, err):
    os.chdir(folder)
    os.environ.update(environment)
    sys.path[:0] = filter(None, [environment.get("PYTHONPATH")])
    time.tzset()
    for number, file in ((1, out), (2, err)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    sys.argv = [program, *words]
    sys.exit(strata_adapters.cli.main(words) if program == "strata" else dbt.cli.main.cli(words))


for line in sys.stdin:
    if (child := os.fork()) == 0:
        code = 1
        try:
            command(**json.loads(line))
        except SystemExit as exit_:
            code = exit_.code or 0
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush(), sys.stderr.flush()
        os._exit(code)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
