"""One random project under `partial = "always"`, through random changes and mishaps. Its warehouse is the oracle."""

from collections import Counter

from key_shapes import KEY_SHAPES

from strata_adapters import connect, load_project
from strata_adapters.errors import ConnectionFailed, WarehouseError

SOURCES = ("p", "q", "r")
MODELS, ROUNDS, KEYS = 3, 5, 12


class KeySequence:
    """`shapes` names those that are drawn."""

    def __init__(self, place, pick, counts, shapes=tuple(KEY_SHAPES)):
        self._place, self._pick, self._counts, self._shapes = place, pick, counts, shapes
        self._models = {}

    def play(self):
        with connect(self._place.url) as self._warehouse:
            self._declare()
            self._run()
            for _ in range(ROUNDS):
                for _ in range(self._pick.randint(1, 4)):
                    self._warehouse.execute(self._change())
                mishap = self._pick.choice([None] * 4 + [self._run_some, self._fail, self._die, self._write_meanwhile])
                if mishap:
                    mishap()
                    self._warehouse.execute(self._change())
                self._run()

    def _declare(self):
        for name in SOURCES:
            self._warehouse.execute(f"drop table if exists {name}")
            self._warehouse.execute(f"create table {name} as {self._rows(14)}")
        clauses = []
        for number in range(MODELS):
            name = f"m{number}_{self._pick.getrandbits(40):x}"
            self._models[name] = self._nested(self._pick.choice([1, 1, 2, 2, 3]))
            clause = self._pick.choice([""] * 5 + ["partition_by [b]"])
            clauses.append(f"model {name} {{ {clause} sql {{ {self._models[name]} }} }}")
        self._place.write("\n".join(clauses))

    def _nested(self, depth):
        def below(is_deep):
            return f"({self._nested(depth - 1)})" if is_deep else self._pick.choice([*SOURCES, *self._models])

        deep = self._pick.choice(["x", "y"]) if depth > 1 else ""
        return KEY_SHAPES[self._pick.choice(self._shapes)].sql.format(x=below(deep == "x"), y=below(deep == "y"))

    def _value(self, column):
        pick = self._pick
        if pick.random() < 0.12:
            return f"cast(null as {'text' if column == 's' else 'int'})"
        return (
            f"'{pick.choice('kKmn')}'"
            if column == "s"
            else str(pick.randrange(*((-1, 4) if column == "v" else (KEYS,))))
        )

    def _rows(self, count):
        rows = ", ".join(f"({', '.join(map(self._value, 'abvs'))})" for _ in range(count))
        return f"select * from (values {rows}) t(a, b, v, s)"

    def _change(self):
        pick = self._pick
        table, column, key = pick.choice(SOURCES), pick.choice("abvs"), pick.choice("ab")
        where = pick.choice([f"{key} = {pick.randrange(KEYS)}"] * 4 + [f"{key} is null"])
        return pick.choice(
            [f"update {table} set {column} = {self._value(column)} where {where}"] * 3
            + [f"delete from {table} where {where}", f"insert into {table} select * from {table} where {where}"]
            + [f"insert into {table} {self._rows(pick.randint(1, 2))}"] * 2
        )

    def _run(self):
        report = self._try()
        assert report.ok, [model.error for model in report.models]
        self._counts.update("by key" if model.keys else model.action.value for model in report.models)
        self._counts["refused"] += sum("refused" in note for model in report.models for note in model.notes)
        for name, sql in self._models.items():
            found, wanted = (Counter(map(tuple, self._warehouse.execute(q))) for q in (f"select * from {name}", sql))
            assert found == wanted, f"{name} differs from a rebuild: {sql}"

    def _try(self, *select, **options):
        project = load_project(self._place.folder, **options)
        return project.run(select, partial="always", allow_removal=True, threads=1)

    def _run_some(self):
        assert self._try(self._pick.choice(list(self._models))).ok

    def _fail(self):
        def fail():
            raise WarehouseError("on purpose")

        self._interrupted(fail, "failures")

    def _die(self):
        """As under a kill, no later statement has any effect."""

        def die():
            raise ConnectionFailed("on purpose")

        self._interrupted(die, "kills", for_good=True)

    def _write_meanwhile(self):
        """On PostgreSQL alone can another process commit in mid-run."""
        if self._place.kind == "postgres":
            self._interrupted(lambda: self._warehouse.execute(self._change()), "writers")

    def _interrupted(self, interruption, name, for_good=False):
        left = [self._pick.randint(8, 110)]

        def opened(settings):
            warehouse = connect(self._place.url)
            execute = warehouse.execute

            def counting(sql):
                left[0] -= 1
                if left[0] == 0 or (left[0] < 0 and for_good):
                    interruption()
                return execute(sql)

            warehouse.execute = counting
            return warehouse

        try:
            self._try(warehouse=opened)
        except (ConnectionFailed, WarehouseError) as error:
            assert error.message == "on purpose"
        self._counts[name] += left[0] <= 0
