site_name: Strata
strict: true
use_directory_urls: false
hooks: [docs/site_hook.py]
# The theme would load its highlighter from the network.
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn}
not_in_nav: examples/
nav:
  - README.md
  - docs/tutorial.md
  - docs/comparison.md
  - Guides:
      - docs/dbt.md
      - docs/first-run.md
      - docs/environments.md
      - docs/operations.md
      - docs/orchestration.md
      - docs/why-rebuilt.md
  - Models:
      - docs/language.md
      - docs/sources.md
      - docs/freshness.md
      - docs/partial-refresh.md
      - docs/sql-shapes.md
      - docs/by-key.md
      - docs/merging.md
      - docs/checks.md
      - docs/python-models.md
      - docs/testing.md
      - docs/translation.md
  - Tools:
      - docs/command-line.md
      - docs/python-api.md
      - docs/dashboard.md
      - docs/server.md
      - docs/lineage.md
      - docs/catalog.md
      - docs/governance.md
  - Warehouses:
      - docs/warehouses/postgres.md
      - docs/warehouses/snowflake.md
      - docs/warehouses/bigquery.md
      - docs/warehouses/redshift.md
      - docs/warehouses/databricks.md
      - docs/warehouses/iceberg.md
      - docs/conformance.md
      - docs/plugins.md
  - The project:
      - docs/performance.md
      - docs/public-api.md
      - CHANGELOG.md
      - docs/architecture.md
      - CONTRIBUTING.md
