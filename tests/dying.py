"""A command whose process is killed just before its nth write. Arguments: folder, URL, clock, model, n.

Two more may follow: an environment, and `promote` to promote it instead of running there.
"""

import os
import signal
import sys

from strata_adapters import connect, load_project
from strata_adapters.drivers import is_read


def doomed(url, writes, die):
    """A warehouse for `load_project`, which calls `die` in place of the nth write and of each later one."""

    def connecting(settings):
        warehouse, left = connect(url), [writes]
        execute = warehouse.execute

        def counting(write, is_write=lambda *_: True):
            def counted(*arguments):
                left[0] -= is_write(*arguments)
                if left[0] <= 0:
                    die()
                return write(*arguments)

            return counted

        warehouse.execute = counting(execute, lambda s: not (is_read(s) or s.startswith(("SET", "CREATE SCHEMA"))))
        if publisher := getattr(warehouse, "publisher", None):
            publisher.commit = counting(publisher.commit)
        return warehouse

    return connecting


def main(folder, url, now, model, writes, env=None, command="run"):
    warehouse = doomed(url, int(writes), lambda: os.kill(os.getpid(), signal.SIGKILL))
    project = load_project(folder, warehouse=warehouse, env=env)
    return 0 if (project.run(model, now=now, threads=1) if command == "run" else project.promote()).ok else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
