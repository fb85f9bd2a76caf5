"""Each kind of statement that Strata sends, on a small table. It goes through the plugin, and is checked."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ProjectError, ScanRefused, StrataError, WarehouseError
from strata_adapters.files import LocalRows
from strata_adapters.keys import as_expression
from strata_adapters.project.plugins import local_engine
from strata_adapters.tables import Column, DataType, Kind, Relation
from strata_adapters.warehouse import Staged, Warehouse

_TYPES = {"n": DataType(Kind.INTEGER), "ds": DataType(Kind.DATE), "label": DataType(Kind.STRING)}
_LABEL = "it's \\ é"


class NotNeeded(Exception):
    """Strata sends no such statement to this warehouse."""


class _RolledBack(Exception):
    pass


class Statements:
    """All that they make starts with `name`, and is noted in `tables` and `views` before it exists."""

    def __init__(self, warehouse: Warehouse, name: str) -> None:
        self._warehouse, self._dialect, self._name = warehouse, warehouse.dialect, name
        self._is_lake = hasattr(warehouse, "lake")
        self.tables: list[Relation] = []
        self.views: list[Relation] = []

    def sign_in(self) -> None:
        _expect("SELECT 1", [int(n) for (n,) in self._warehouse.execute("SELECT 1 AS n")], [1])
        if lake := getattr(self._warehouse, "lake", None):  # its engine is local, and answers without the catalog
            lake.store.names(lake.address.home)

    def read(self, source: Relation) -> None:
        with suppress(ScanRefused):  # its owner wants a filter, which a model may have
            self._warehouse.execute(f"SELECT 1 AS n FROM {self._dialect.relation(source)} WHERE 1 = 0")
        if source not in self._warehouse.tables([source]):
            raise WarehouseError(f"the catalog does not show {source}")

    def write_in(self, schema: str) -> None:
        table = Relation(self._dialect.fold(f"{self._name}_probe"), schema)
        self.tables.append(table)
        self._warehouse.create_table(table, self._rows([1]))
        self._warehouse.drop_table(table)
        self.tables.remove(table)

    def write_to(self, table: Relation) -> None:
        """It touches no row."""
        self._warehouse.add_rows(table, f"SELECT * FROM {self._dialect.relation(table)} WHERE 1 = 0")
        self._warehouse.delete_rows(table, "1 = 0")

    def create(self) -> None:
        self.tables.append(self._table)
        self._warehouse.materialize(self._name, self._rows([1, 2], ["n", "ds"]))
        self._expect_rows(1, 2)

    def replace(self) -> None:
        self._warehouse.materialize(self._name, self._rows([3], ["n", "ds"]))
        self._expect_rows(3)

    def reshape(self) -> None:
        """Other columns and another layout: a plugin renames tables for that, if it ever does."""
        self._warehouse.materialize(self._name, self._rows([1, 2], ["label", "n", "ds"]), ["ds"])
        self._expect_rows(1, 2)

    def insert_and_delete(self) -> None:
        before = self._numbers()
        self._warehouse.add_rows(self._table, self._fitting_rows(4))
        self._expect_rows(*before, 4)
        if not self._is_lake:
            self._warehouse.delete_rows(self._table, f"{self._column('n')} = 4")
            self._expect_rows(*before)

    def replace_rows(self) -> None:
        warehouse, table, kept = self._warehouse, self._table, [n for n in self._numbers() if n < 2]
        existing, select = warehouse.tables([table])[table], self._fitting_rows(5)
        keys = warehouse.typed_keys([as_expression("ds")], select, existing.columns)
        with warehouse.staging(table) as stage:
            warehouse.create_table(stage, select, keys)
            where = f"{self._column('ds')} >= {self._dialect.from_text('2025-02-01', _TYPES['ds'])}"
            warehouse.replace_rows(Staged(stage, table, existing.columns, keys, existing, same_keys=True), where)
        self._expect_rows(*kept, 5)

    def transact(self) -> None:
        if self._is_lake or not self._warehouse.transactional_dml:
            raise NotNeeded("each statement is one commit here")
        before, rows = self._numbers(), self._fitting_rows(6)
        with suppress(_RolledBack), self._warehouse.transaction():
            self._warehouse.add_rows(self._table, rows)
            raise _RolledBack
        self._expect_rows(*before)
        with self._warehouse.transaction():
            self._warehouse.add_rows(self._table, rows)
        self._expect_rows(*before, 6)

    def hash_rows(self) -> None:
        row_hash = self._dialect.row_hash([(self._column(name), kind) for name, kind in _TYPES.items()])
        sums = [
            int(self._warehouse.execute(f"SELECT SUM({row_hash}) AS h FROM ({self._rows(numbers)}) AS q")[0][0])
            for numbers in ([1], [2], [2, 1])
        ]
        _expect("whether hashes differ, and add up", (sums[0] != sums[1], sums[0] + sums[1] == sums[2]), (True, True))

    def read_catalog(self) -> None:
        warehouse, table = self._warehouse, self._table
        found = warehouse.tables([table]).get(table)
        _expect("the catalog's columns", found and found.columns, warehouse.describe(self._select_all))
        _expect("the count of rows", warehouse.count_rows([table]), {table: len(self._numbers())})
        warehouse.database()
        warehouse.user_objects()
        warehouse.is_under_policy([table])
        warehouse.unstable_functions(["abs"], [])

    def view(self) -> None:
        if self._is_lake:
            raise NotNeeded("a lake's views are in its Index")
        view = self._warehouse.model_relation(f"{self._name}_view")
        self.views.append(view)
        self._warehouse.execute(f"CREATE VIEW {self._dialect.relation(view)} AS {self._select_all}")
        if not self._warehouse.view_definitions([view]).get(view):
            raise WarehouseError("the view's definition is withheld, so the models under a view cannot be found")
        self.drop_view(view)

    def load(self) -> None:
        warehouse = self._warehouse
        if warehouse.files or warehouse.how_to_load:
            raise NotNeeded(warehouse.how_to_load or "the engine reads files itself")
        try:
            engine = local_engine("UTC")
        except ProjectError:
            raise NotNeeded("file sources need the plugin strata-duckdb") from None
        table = warehouse.state_relation(f"{self._name}_loaded")
        columns = tuple(Column(self._dialect.fold(name), _TYPES[name]) for name in ("n", "label"))
        self.tables.append(table)
        with engine:
            assert engine.files is not None
            named = f"({listed_columns(engine.dialect, columns)})"
            typed, texts = (
                f"SELECT * FROM (VALUES ({n}, {engine.dialect.literal(_LABEL)})) q {named}" for n in (7, "'7'")
            )
            warehouse.load(table, LocalRows(columns, typed, texts, engine.files))
        found = warehouse.execute(f"SELECT * FROM {self._dialect.relation(table)}")
        _expect("the loaded rows", [(int(n), label) for n, label in found], [(7, _LABEL)])

    def lock(self) -> None:
        with self._warehouse.lock([self._table]):
            self._warehouse.confirm_lock()

    def drop(self) -> None:
        self._warehouse.drop_table(self._table)
        _expect("the tables that are left", list(self._warehouse.tables([self._table])), [])

    def drop_view(self, view: Relation) -> None:
        self._warehouse.execute(f"DROP VIEW IF EXISTS {self._dialect.relation(view)}")

    @property
    def _table(self) -> Relation:
        return self._warehouse.model_relation(self._name)

    @property
    def _select_all(self) -> str:
        return f"SELECT * FROM {self._dialect.relation(self._table)}"

    def _column(self, name: str) -> str:
        return self._dialect.quote(self._dialect.fold(name))

    def _rows(self, numbers: Sequence[int], names: Sequence[str] = tuple(_TYPES)) -> str:
        """Row n is of month n."""

        def value(n: int, name: str) -> str:
            text = {"n": str(n), "ds": f"2025-{n:02}-01", "label": _LABEL}[name]
            constant = self._dialect.cast(self._dialect.from_text(text, _TYPES[name]), _TYPES[name])
            return f"{constant} AS {self._column(name)}"

        return " UNION ALL ".join(f"SELECT {', '.join(value(n, name) for name in names)}" for n in numbers)

    def _fitting_rows(self, number: int) -> str:
        """In whichever shape the earlier statements have left the table."""
        return self._rows([number], [column.name.lower() for column in self._warehouse.describe(self._select_all)])

    def _numbers(self) -> list[int]:
        select = f"SELECT {self._column('n')} FROM {self._dialect.relation(self._table)}"
        return sorted(int(n) for (n,) in self._warehouse.execute(select))

    def _expect_rows(self, *numbers: int) -> None:
        _expect("the table's rows", self._numbers(), sorted(numbers))


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise StrataError(f"{what}: expected {expected}, and found {found}", hint="Please report this output.")
