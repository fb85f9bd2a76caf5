import pytest
from checking import failures, grants_when_refused

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("bqemulator")]


def test_all_passes(emulator_url, tmp_path):
    assert failures(emulator_url, tmp_path) == {}


def test_the_roles_for_jobs_and_for_tables(emulator_url):
    denied = "Access Denied: User does not have bigquery.{} permission"
    [on_project] = grants_when_refused(emulator_url, "", denied.format("jobs.create")).values()
    assert on_project.startswith("gcloud projects add-iam-policy-binding ") and on_project.endswith("bigquery.jobUser")
    on_dataset = grants_when_refused(emulator_url, "^CREATE .*TABLE", denied.format("tables.create"))["create a table"]
    assert on_dataset.startswith("GRANT `roles/bigquery.dataEditor` ON SCHEMA `") and '`models` TO "user:' in on_dataset
