"""Two features of made-up orders, as of 1 June 2024. One of them forgets the cutoff."""

import pandas as pd

CUTOFF = pd.Timestamp("2024-06-01")


def build(sources):
    orders = sources["orders"]
    known = orders[orders["at"] <= CUTOFF]
    table = known.groupby("customer")["amount"].sum().to_frame("spend")
    table["mean_order"] = orders.groupby("customer")["amount"].mean()
    return table
