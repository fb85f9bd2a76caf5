{{ config(schema='reports', post_hook="analyze {{ this }}") }}

select country, cast(sum(revenue) as bigint) as revenue from {{ ref('daily_revenue') }} group by 1
