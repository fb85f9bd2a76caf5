"""The shop in examples/shop does what its README says."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/shop"


@pytest.fixture
def shop(box):
    shutil.copytree(EXAMPLE, box.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.duckdb", ".strata"))
    return lambda *words: subprocess.run(
        [sys.executable, box.folder / "shop.py", *words], capture_output=True, text=True
    )


def test_an_hour_of_trade_refreshes_every_table_by_key_and_keeps_history(box, shop):
    assert shop("open").returncode == 0
    assert box.run().ok
    assert shop("hour").returncode == 0
    assert "open already" in shop("open").stdout
    models = {model["name"]: model for model in box.strata("run", "--json").json["models"]}
    assert models.pop("city_shares")["action"] == "built"
    assert models.pop("debtors")["action"] in ("skipped", "verified")
    assert [model["action"] for model in models.values()] == ["refreshed"] * 8
    assert all(0 < model["keys"]["count"] < 100 for model in models.values())
    assert box.strata("verify").code == 0

    holds = """select
      (select sum(owed) * 100 from reports.debtors)
        = (select sum(owed_cents) from customer_accounts where owed_cents > 0),
      (select count(*) from payments_ever_made) > (select count(*) from raw.payments),
      (select count(*) from customer_moves where valid_to is not null) > 0,
      (select round(sum(share), 9) from city_shares) = 1"""
    assert box.sql(holds) == [(True,) * 4]


def test_an_hour_needs_an_open_shop(shop):
    done = shop("hour")
    assert done.returncode == 1 and "has no shop yet" in done.stderr
