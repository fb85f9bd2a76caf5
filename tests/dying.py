"""A run whose process is killed just before its nth write to one model. Arguments: folder, URL, clock, model, n."""

import os
import signal
import sys

from strata_adapters import connect, load_project
from strata_adapters.drivers import is_read


def main(folder, url, now, model, writes_left):
    def doomed(settings):
        warehouse, left = connect(url), [int(writes_left)]
        execute = warehouse.execute

        def counting(write, is_write=lambda *_: True):
            def counted(*arguments):
                left[0] -= is_write(*arguments)
                if left[0] <= 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return write(*arguments)

            return counted

        warehouse.execute = counting(execute, lambda s: not (is_read(s) or s.startswith(("SET", "CREATE SCHEMA"))))
        if publisher := getattr(warehouse, "publisher", None):
            publisher.commit = counting(publisher.commit)
        return warehouse

    return 0 if load_project(folder, warehouse=doomed).run(model, now=now, threads=1).ok else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
