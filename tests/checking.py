"""`check-connection` for the plugins' own tests."""

import re

from strata_adapters import WarehouseError, connect
from strata_adapters.commands.check_connection.checking import Checker
from support import Sandbox


def failures(url, folder):
    """Of the command, by name. It must have come as far as the last statement."""
    found = Sandbox(folder).strata("check-connection", "--json", "--warehouse", url).json
    assert [check["name"] for check in found["checks"]][-2:] == ["drop a table", "clean up"], found
    return {check["name"]: check["detail"] for check in found["checks"] if check["result"] in ("failed", "warning")}


def grants_when_refused(warehouse, statements, words):
    """No stand-in has privileges, so the connection refuses the statements that match, in the vendor's words."""
    with connect(warehouse) if isinstance(warehouse, str) else warehouse as warehouse:
        execute = warehouse.execute

        def refusing(sql):
            if re.search(statements, sql):
                raise WarehouseError(words)
            return execute(sql)

        warehouse.execute = refusing
        return {check.name: check.grant for check in Checker(warehouse).check().checks if check.grant}
