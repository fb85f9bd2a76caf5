import sqlite3

import pytest

from strata_conformance import ConformanceSuite, Live

LACKS = {
    "time zones": """a_cutoff_that_is_a_date a_zoned_instant_keeps_its_zone a_plain_instant_is_in_the_projects_zone
        a_date_counts_as_its_midnight todays_date_is_never_old days_are_those_of_the_projects_zone""",
    "decimals": """a_cent_is_seen decimal_keys a_contract_knows_every_type_and_widens_a_sum
        a_python_model_gets_and_gives_exact_values_of_changed_partitions""",
    "schemas": """an_environment_builds_what_differs_and_is_promoted an_edit_that_changes_no_row_builds_one_model
        an_environments_view_does_not_hold_production_up a_merge_in_an_environment_starts_from_productions_rows""",
    "intervals": """exactly_at_a_cutoff_is_fresh a_join_on_a_range_of_days_rebuilds_the_days_that_see_a_change
        a_filter_on_the_date_drops_and_adds_days_and_an_audit_column_is_not_volatile""",
    "date_trunc or year": """a_model_left_out_catches_up_and_coarsens_the_key a_key_of_year_month_and_day
        a_key_that_truncates_a_date a_key_that_truncates_a_timestamp""",
}
GAPS = {name: f"SQLite has no {what}" for what, names in LACKS.items() for name in names.split()}


class TestLive(ConformanceSuite):
    @pytest.fixture
    def subject(self, tmp_path):
        return Live(
            f"sqlite://{tmp_path / 'test.db'}", service=f"SQLite {sqlite3.sqlite_version}", real=True, gaps=GAPS
        )
