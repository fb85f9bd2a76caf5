"""How dbt finds Strata: it imports every top-level module whose name starts with `dbt_`, and starts its `plugins`."""

from dbt.plugins.manager import dbtPlugin

from strata_adapters.dbt.plugin import install


class Strata(dbtPlugin):
    def initialize(self) -> None:
        install()


plugins = [Strata]
