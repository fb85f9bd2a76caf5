"""A user's file that serves the flights example, in either of Prefect's two ways."""

import sys
from pathlib import Path

from prefect import serve

from strata_adapters.orchestration.prefect import strata_flow

refresh = strata_flow(Path(__file__).parent / "flights").with_options(description="with options of its own")

if __name__ == "__main__":
    if sys.argv[1] == "by-entrypoint":  # as after `deploy`, each run loads this file anew
        serve(refresh.to_deployment(sys.argv[1]))
    else:
        refresh.serve(sys.argv[1])
