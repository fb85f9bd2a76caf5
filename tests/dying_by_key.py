"""The command line, killed at the nth statement after it first looks for keys. Arguments: n, then its words."""

import os
import signal
import sys
from itertools import count

from strata_adapters import cli
from strata_adapters.execution.key_sets import KeyWork


def main(statements, *words):
    key_set, step = KeyWork.key_set, count(1)

    def doomed(work, *arguments):
        KeyWork.key_set, execute = key_set, work._warehouse.execute

        def counting(sql):
            if next(step) == int(statements):
                os.kill(os.getpid(), signal.SIGKILL)
            return execute(sql)

        work._warehouse.execute = counting
        return key_set(work, *arguments)

    KeyWork.key_set = doomed
    return cli.main(list(words))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
