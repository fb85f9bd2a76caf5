"""The project that `strata init` writes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from strata_adapters.errors import ProjectError

_FILES = {
    "strata.toml": """\
default_target = "dev"

[targets.dev]
warehouse = "warehouse.duckdb"
""",
    "models/sales.strata": """\
-- Add a file to data/, or change a row, and run again: only the days that changed are rebuilt.
source orders { path: "data/*.csv" }

contract daily_shape { ds: date not null, orders: int64, revenue: int64 }

model daily_sales -> contract daily_shape {
  partition_by [ds]
  freshness daily
  sql {
    select cast(ordered_at as date) as ds, count(*) as orders, sum(amount) as revenue
    from orders
    group by ds
  }
}

model best_day {
  sql { select ds, revenue from daily_sales order by revenue desc, ds limit 1 }
}
""",
    "data/orders.csv": """\
id,ordered_at,amount
1,2025-03-13 09:15:00,40
2,2025-03-13 17:40:00,25
3,2025-03-14 08:05:00,90
4,2025-03-15 12:30:00,15
5,2025-03-15 19:10:00,60
""",
    ".gitignore": ".strata/\n*.duckdb\n*.duckdb.wal\n",
}


def write_starter(folder: Path) -> list[Path]:
    name = re.sub(r"[^\w .-]", "_", folder.resolve().name).strip() or "project"
    return write_new_files(folder, _FILES | {"strata.toml": f'name = "{name}"\n{_FILES["strata.toml"]}'})


def write_new_files(folder: Path, texts: Mapping[str, str]) -> list[Path]:
    """Write the files, and overwrite none."""
    files = {folder / name: text for name, text in texts.items()}
    try:
        if taken := [file for file in files if file.exists() and file.name != ".gitignore"]:
            raise ProjectError(f"{taken[0]} already exists, so nothing was written", hint="Name a new folder.")
        files = {file: text for file, text in files.items() if not file.exists()}
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ProjectError(f"cannot write {error.filename}: {error.strerror}", hint="Name another folder.") from None
    return list(files)
