"""Amazon Redshift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from strata_adapters.tables import TEMPORAL, Column, Kind, find_column
from strata_conformance.profile import Profile, RuleBroken

_MOST_SORT_KEYS = 400


class RedshiftProfile(Profile):
    # sqlglot writes STRTOL as FROM_BASE.
    setup = (
        "CREATE MACRO from_base(digits, base) AS CAST('0x' || digits AS BIGINT)",
        "CREATE MACRO unpadded(x VARCHAR) AS rtrim(x, ' '), (x) AS x",
        "CREATE VIEW svv_user_info AS SELECT current_user AS user_name, TRUE AS superuser, '' AS syslog_access",
        "CREATE TABLE svv_user_grants (user_name TEXT, role_name TEXT)",
    )
    not_run: ClassVar[Mapping[str, str]] = {
        "views of a table": r"SELECT [^;]* FROM pg_depend|SELECT .*\nFROM pg_depend",
        "grants and policies": r"SELECT .* FROM svv_(relation_privileges|rls_relation|attached_masking|column_priv)",
        "schemas": r"SELECT 1 FROM pg_namespace",
    }

    def check_layout(self, create: exp.Create, columns: Sequence[Column]) -> None:
        """https://docs.aws.amazon.com/redshift/latest/dg/r_CREATE_TABLE_AS.html"""
        if create.expression and not create.find(exp.DistStyleProperty, exp.DistKeyProperty):
            raise RuleBroken("with no distribution style, CTAS takes a key from the plan, perhaps a date")
        for distribution in create.find_all(exp.DistKeyProperty):
            column = find_column(columns, distribution.name)
            if column is None or column.type.kind in TEMPORAL:
                raise RuleBroken("DISTKEY must be a column, and no date")
        for sort in create.find_all(exp.SortKeyProperty):
            keys = [find_column(columns, key.name) for key in sort.this]
            if len(keys) > _MOST_SORT_KEYS or len(set(keys)) < len(keys):
                raise RuleBroken("SORTKEY takes at most 400 columns, each once")
            if any(key is None or key.type.kind is Kind.JSON for key in keys):
                raise RuleBroken("SORTKEY takes columns of the table, and none of type SUPER")

    def rewrite(self, statement: exp.Expr) -> list[exp.Expr]:
        """https://docs.aws.amazon.com/redshift/latest/dg/c_unsupported-postgresql-features.html"""
        if any(not isinstance(values.parent, exp.Insert) for values in statement.find_all(exp.Values)):
            raise RuleBroken("a VALUES list is no table")
        if statement.find(exp.NullSafeEQ, exp.NullSafeNEQ, exp.TruncateTable):
            raise RuleBroken("IS DISTINCT FROM does not exist, and TRUNCATE commits")
        if statement.find(exp.Filter):
            raise RuleBroken("an aggregate takes no FILTER")
        # Trailing blanks do not count in a comparison: https://docs.aws.amazon.com/redshift/latest/dg/r_Character_types.html
        for comparison in list(statement.find_all(exp.EQ, exp.NEQ)):
            sides = [comparison.this, comparison.expression]
            if all(isinstance(side, exp.Column) for side in sides):
                for side in sides:
                    side.replace(exp.Anonymous(this="unpadded", expressions=[side.copy()]))
        return [statement]
