"""Takes the README's picture: `PYTHONPATH=tests python -m server.dashboard.screenshots docs/dashboard.png`."""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from flights import copy_example
from server.dashboard.browsing import chromium

from support import Sandbox

NOW = datetime(2025, 3, 15, 14, tzinfo=UTC)


def flights_report(parent):
    """Two days of runs and corrections. Then a model breaks, and another passes its threshold."""
    box = Sandbox(copy_example(parent))
    march = box.folder / "data/flights/2013-03.parquet"
    for day, hours in enumerate((52, 46, 40, 31, 25, 19, 13, 7.5), 7):
        delay = f"CASE WHEN day IN ({day}, {day + 1}, {day + 2}) THEN dep_delay + 20 ELSE dep_delay END"
        box.parquet("changed.parquet", f"SELECT * REPLACE ({delay} AS dep_delay) FROM '{march}'").replace(march)
        box.run(now=NOW - timedelta(hours=hours))
    summaries = box.folder / "models/summaries.strata"
    summaries.write_text(summaries.read_text().replace("a.faa = d.dest", "a.iata = d.dest"))
    box.run("top_routes", now=NOW - timedelta(hours=1))
    assert box.strata("report", "-o", str(parent / "report.html"), "--now", NOW.isoformat()).code == 0
    return parent / "report.html"


def main(picture):
    with tempfile.TemporaryDirectory() as scratch:
        report = flights_report(Path(scratch))
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 780}, color_scheme="dark", timezone_id="UTC")
            page.goto(report.as_uri())
            page.wait_for_selector(".node")
            page.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
