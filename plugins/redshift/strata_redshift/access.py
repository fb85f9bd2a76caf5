"""Who may read a table: its grants, its policies, and how much of those Strata's user can see."""

from __future__ import annotations

from collections.abc import Callable

from strata_adapters.errors import Refusal, would_lose
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Row
from strata_redshift.dialect import DIALECT

_GRANTS = """SELECT privilege_type, identity_type, identity_name, admin_option FROM svv_relation_privileges
WHERE namespace_name = {} AND relation_name = {}"""
_GRANTEES = {"public": "PUBLIC", "group": "GROUP {}", "role": "ROLE {}", "user": "{}"}
_ATTACHED = {
    "row-level security": "SELECT 1 FROM svv_rls_relation WHERE relschema = {} AND relname = {}",
    "masking policies": "SELECT 1 FROM svv_attached_masking_policy WHERE schema_name = {} AND table_name = {}",
    "column grants": "SELECT 1 FROM svv_column_privileges WHERE namespace_name = {} AND relation_name = {}",
}
# Anyone else is shown no policies, and only some grantees:
# https://docs.amazonaws.cn/en_us/redshift/latest/dg/r_SVV_ATTACHED_MASKING_POLICY.html
# https://docs.amazonaws.cn/en_us/redshift/latest/dg/r_SVV_RELATION_PRIVILEGES.html
_SEES_ALL = """SELECT 1 FROM svv_user_info WHERE user_name = current_user
AND (superuser OR LOWER(syslog_access) = 'unrestricted'
AND user_name IN (SELECT user_name FROM svv_user_grants WHERE role_name = 'sys:secadmin'))"""


class Access:
    """With `trusted`, the user has vouched that nothing is attached to a table that Strata is not shown."""

    def __init__(self, execute: Callable[[str], list[Row]], *, trusted: bool) -> None:
        self._execute = execute
        self._trusted = trusted

    def regrants(self, table: Relation) -> list[str]:
        """Statements that give the table's grants to a new one of its name. Refuses if more would be lost."""
        if not self._trusted and not self._execute(_SEES_ALL):
            raise Refusal(
                f"{table} has to be replaced, and this user cannot see which policies and grants that would lose",
                hint="Nothing was changed. Give the user the role sys:secadmin and SYSLOG ACCESS UNRESTRICTED. Or, if"
                " no model has a policy or a grant that is hidden from the user, add trust_catalog=true to the URL.",
            )
        if lost := self.attached_to(table):
            raise would_lose(table, lost)
        return [
            f"GRANT {privilege} ON {DIALECT.relation(table)} TO {grantee}{' WITH GRANT OPTION' if may_grant else ''}"
            for privilege, grantee, may_grant in self._grants(table)
        ]

    def attached_to(self, table: Relation) -> list[str]:
        return [kind for kind, select in _ATTACHED.items() if self._execute(_about(select, table))]

    def make_private(self, table: Relation) -> None:
        """Take back what default privileges gave on a new table."""
        for grantee in sorted({grantee for _, grantee, _ in self._grants(table, " AND identity_name <> current_user")}):
            self._execute(f"REVOKE ALL ON {DIALECT.relation(table)} FROM {grantee}")

    def _grants(self, table: Relation, condition: str = "") -> list[tuple[str, str, bool]]:
        held = self._execute(_about(_GRANTS, table) + condition)
        return [(right, _GRANTEES[kind].format(DIALECT.quote(name)), option) for right, kind, name, option in held]


def _about(select: str, table: Relation) -> str:
    return select.format(*map(DIALECT.literal, (str(table.schema), table.name)))
