"""The roles that give a principal what it lacks: https://docs.cloud.google.com/bigquery/docs/access-control"""

from __future__ import annotations

from contextlib import suppress

from strata_adapters.errors import StrataError
from strata_adapters.warehouse import Warehouse
from strata_adapters.warehouse.privileges import Lack, Privilege


def grant(warehouse: Warehouse, lack: Lack) -> str | None:
    if lack.privilege is Privilege.SIGN_IN:
        return None
    project, member, quote = str(warehouse.database()), "user:<email>", warehouse.dialect.quote
    with suppress(StrataError):  # it takes a job, which may be what is refused
        email = str(warehouse.execute("SELECT SESSION_USER() AS email")[0][0])
        member = f"{'serviceAccount' if email.endswith('.gserviceaccount.com') else 'user'}:{email}"
    # SQL grants nothing on a project.
    on_project = f"gcloud projects add-iam-policy-binding {project} --member='{member}' --role=roles/bigquery."
    if "bigquery.jobs.create" in lack.error:
        return on_project + "jobUser"
    if lack.privilege is Privilege.CREATE_SCHEMAS:
        return on_project + "user"
    if table := lack.table:
        place = f"TABLE {quote(table.catalog or project)}.{quote(str(table.schema))}.{quote(table.name)}"
    elif lack.schema:
        place = f"SCHEMA {quote(project)}.{quote(lack.schema)}"
    else:
        return on_project + ("metadataViewer" if "bigquery." in lack.error else "jobUser")
    # Putting a table's grants back takes setIamPolicy, which an editor lacks.
    role = "Viewer" if lack.privilege is Privilege.READ else "Owner" if "IamPolicy" in lack.error else "Editor"
    return f'GRANT `roles/bigquery.data{role}` ON {place} TO "{member}";'
