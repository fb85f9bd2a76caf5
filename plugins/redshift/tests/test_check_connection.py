import pytest
from checking import failures
from postgres_server import PASSWORD

from strata_adapters import connect
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("redshift")]


def test_the_printed_grants_mend_what_a_user_lacks(stand_in, tmp_path):
    url = stand_in.replace("//strata:", "//checker:") + "&schema=checked"

    def failed():
        checks = Sandbox(tmp_path).strata("check-connection", "--json", "--warehouse", url).json["checks"]
        return {check["name"]: check["grant"] for check in checks if check["result"] == "failed"}

    with connect(stand_in) as admin:
        admin.execute(f"CREATE USER checker PASSWORD '{PASSWORD}'")
        admin.execute("ALTER ROLE checker SET standard_conforming_strings = off")
        admin.execute("CREATE SCHEMA checked")
        grants = failed()
        assert list(grants) == ["write in checked", "create a schema"]
        for grant in grants.values():
            admin.execute(grant.splitlines()[0].rstrip(";"))
        # The stand-in has no system roles to grant.
        assert set(failed().values()) == {
            'GRANT ROLE sys:secadmin TO "checker";\nALTER USER "checker" SYSLOG ACCESS UNRESTRICTED;'
        }
        assert failures(f"{url}&trust_catalog=true", tmp_path) == {}
        assert admin.execute("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'strata_check%'") == []
