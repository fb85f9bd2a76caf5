"""What users have put on tables, and the statements that put it on a rebuilt one."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from strata_adapters.errors import WarehouseError
from strata_adapters.warehouse import Staged
from strata_duckdb.dialect import DIALECT
from strata_duckdb.session import Session

#: A table's identity. It is its comment, and also hides in a column's default, since users may write their own comment.
STAMP_PATTERN = "strata:[0-9a-f]{24}"

_ATTACHED = f"""
FROM (
  SELECT database_name, schema_name, table_name, 'COMMENT', []::TEXT[], comment
  FROM duckdb_tables() WHERE NOT regexp_full_match(comment, '{STAMP_PATTERN}')
  UNION ALL SELECT database_name, schema_name, table_name, unnest(['COLUMN COMMENT', 'DEFAULT']), [column_name],
    unnest([comment, if(regexp_matches(column_default, '{STAMP_PATTERN}'), NULL, column_default)])
  FROM duckdb_columns() WHERE comment IS NOT NULL OR column_default IS NOT NULL
  UNION ALL SELECT database_name, schema_name, table_name, constraint_type, constraint_column_names, constraint_text
  FROM duckdb_constraints()
  UNION ALL SELECT database_name, schema_name, table_name, 'INDEX', [expressions::TEXT, index_name, comment], sql
  FROM duckdb_indexes()
  UNION ALL SELECT database_name, schema_name, table_name, 'TRIGGER', [], sql FROM duckdb_triggers()
) AS attached (catalog, schema, name, kind, columns, text)
SELECT lower(catalog), catalog = current_database(), lower(schema), lower(name), kind, columns, text
WHERE text IS NOT NULL ORDER BY kind = 'TRIGGER', kind = 'INDEX', kind = 'PRIMARY KEY'
"""


@dataclass(frozen=True)
class _Attachment:
    kind: str
    #: For an index: the text of its expressions, its name and its comment.
    columns: list[str]
    text: str


class Attachments:
    """One statement lists them for every table, and its answer serves until `forget`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._listed: dict[tuple[str | None, str, str], list[_Attachment]] | None = None

    def forget(self) -> None:
        self._listed = None

    def statements(self, staged: Staged, stamp: str) -> list[str]:
        """What to run once the stage has the target's name. Ask while the old table is still there."""
        table, names = DIALECT.relation(staged.target), {column.name.lower() for column in staged.columns}
        kept = [each for each in self._of(staged) if not (used := _columns(each, staged)) or used & names]
        defaulted = {each.columns[0].lower() for each in kept if each.kind == "DEFAULT"}
        free = next((column.name for column in staged.columns if column.name.lower() not in defaulted), None)
        comment = next((each.text for each in kept if each.kind == "COMMENT"), stamp)
        if free is None and comment != stamp:
            comment = f"{re.sub(STAMP_PATTERN, '', comment).rstrip()} {stamp}"
        statements = [f"COMMENT ON TABLE {table} IS {DIALECT.literal(comment)}"]
        if free is not None:
            null = f"CASE WHEN {DIALECT.literal(stamp)} IS NULL THEN NULL END"
            statements.append(f"ALTER TABLE {table} ALTER {DIALECT.quote(free)} SET DEFAULT {null}")
        return statements + [_statement(each, staged) for each in kept if each.kind != "COMMENT"]

    def _of(self, staged: Staged) -> list[_Attachment]:
        if not staged.existing:
            return []
        listed = self._listed
        if listed is None:
            listed = defaultdict(list)
            for catalog, is_home, schema, name, *attachment in self._session.execute(_ATTACHED):
                for named in (catalog, None) if is_home else (catalog,):
                    listed[named, schema, name].append(_Attachment(*attachment))
            self._listed = listed
        at = staged.target
        return listed.get((at.catalog and at.catalog.lower(), (at.schema or "main").lower(), at.name.lower()), [])


def _columns(attachment: _Attachment, staged: Staged) -> set[str]:
    """The columns that it uses. It goes with the last of them."""
    if attachment.kind != "INDEX" or staged.existing is None:
        return {name.lower() for name in attachment.columns}
    names = (column.name.lower() for column in staged.existing.columns)
    return {name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", attachment.columns[0].lower())}


def _statement(attachment: _Attachment, staged: Staged) -> str:
    if attachment.kind == "INDEX":
        _, name, comment = attachment.columns
        index = DIALECT.relation(replace(staged.target, name=name))
        return attachment.text + (f"COMMENT ON INDEX {index} IS {DIALECT.literal(comment)}" if comment else "")
    table, columns = DIALECT.relation(staged.target), ", ".join(map(DIALECT.quote, attachment.columns))
    statements = {
        "TRIGGER": attachment.text,
        "COLUMN COMMENT": f"COMMENT ON COLUMN {table}.{columns} IS {DIALECT.literal(attachment.text)}",
        "DEFAULT": f"ALTER TABLE {table} ALTER {columns} SET DEFAULT {attachment.text}",
        "NOT NULL": f"ALTER TABLE {table} ALTER {columns} SET NOT NULL",
    }
    return statements.get(attachment.kind, f"ALTER TABLE {table} ADD {attachment.text}")


def refusal(staged: Staged, error: WarehouseError) -> WarehouseError:
    return WarehouseError(
        f"an index, a constraint or a trigger on {staged.target} does not fit the rebuilt table: {error.message}",
        hint="The table is unchanged. Mend the model's SQL, or drop that or the table, and run again.",
    )
