"""What a hook's statements are taken to do."""

import pytest

from strata_adapters.analysis.effects import Effect
from strata_adapters.analysis.statements import effect_of


def writes(*tables, reads=(), **more):
    return Effect(frozenset(tables), frozenset(reads), is_repeatable=True, **more)


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("", Effect()),
        ("-- nothing\n;", Effect()),
        ('GRANT SELECT ON "d"."s"."m" TO reader; analyze s.m', writes()),
        ("/* first */ comment on table m is 'a; delete from m'", writes()),
        ("set local work_mem = '1GB'", writes()),
        ("set search_path = other", Effect(sets_session=True)),
        ('create unique index if not exists i on "d"."s"."M" (id)', Effect(attaches=frozenset("m"))),
        ("alter table s.m add primary key (a, b)", Effect(attaches=frozenset("m"))),
        ("alter table s.m add primary key (a), drop column b", None),
        ("alter table s.m add column b int", writes("m")),
        ("alter table s.x rename to m", writes("x", "m")),
        ("insert into log (n) select count(*) from s.m", writes("log", reads="m")),
        ("insert into log values (now())", writes("log", is_unsteady=True)),
        ("with gone as (delete from m returning id) insert into log select * from gone", writes("m", "log")),
        ("update s.m as x set v = o.v from o where o.id = x.id", writes("m", reads="o")),
        ("truncate a, b", writes("a", "b")),
        ("grant select on m to a; delete from m", writes("m")),
        ("select 1", writes()),
        *(
            (sql, Effect(is_opaque=True))
            for sql in (
                "call tidy()",
                "do $$ begin delete from m; end $$",
                "select tidy()",
                "select * into m from x",
                "insert into log select tidy()",
                "create temp table x as select 1",
                "create or replace view x as select 1",
                "drop table x cascade",
                "truncate x cascade",
                "copy m from 'rows.csv'",
                "commit",
                "insert into",
            )
        ),
    ],
)
def test_what_a_hook_may_do(sql, effect):
    found = effect_of(sql, "postgres")
    assert found == effect if effect else found.is_opaque or "m" in found.writes
