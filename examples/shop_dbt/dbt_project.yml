name: shop
profile: shop

vars:
  strata_enabled: true

on-run-start: ["create table if not exists {{ target.schema }}.runs (event text, models int)", "insert into {{ target.schema }}.runs values ('start', 0)"]
on-run-end: ["insert into {{ target.schema }}.runs values ('end', {{ results | length }})"]

models:
  shop:
    +materialized: table
    staging:
      +materialized: view
