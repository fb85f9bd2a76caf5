"""Each city's share of all sales."""

import pyarrow.compute as pc


def model(inputs):
    sales = inputs["city_sales"]
    cents = sales["total_cents"].cast("float64")
    return sales.select(["city"]).append_column("share", pc.divide(cents, pc.sum(cents)))
