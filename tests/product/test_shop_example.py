"""The shop in examples/shop does what its README says."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/shop"


@pytest.fixture
def shop(box):
    for name in ("shop.py", "models.strata", "strata.toml"):
        shutil.copy(EXAMPLE / name, box.folder)
    return lambda *words: subprocess.run(
        [sys.executable, box.folder / "shop.py", *words], capture_output=True, text=True
    )


def test_an_hour_of_trade_refreshes_every_model_by_key(box, shop):
    assert shop("open").returncode == 0
    assert box.run().ok
    assert shop("hour").returncode == 0
    assert "open already" in shop("open").stdout
    models = box.strata("run", "--json").json["models"]
    assert [model["action"] for model in models] == ["refreshed"] * 6
    assert all(0 < model["keys"]["count"] < 100 for model in models)
    assert box.strata("verify").code == 0


def test_an_hour_needs_an_open_shop(shop):
    done = shop("hour")
    assert done.returncode == 1 and "has no shop yet" in done.stderr
