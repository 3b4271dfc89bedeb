"""The shop's records, and the tools that the agent may call."""

from typing import TypedDict

from everdict_dagster import tool

RETURN_DAYS = 30


class Order(TypedDict):
    id: str
    item: str
    total: float
    status: str
    days_since_delivery: int | None
    final_sale: bool


STOCK = {"kettle": 12, "lamp": 0, "backpack": 7, "blender": 3, "scarf": 0, "headphones": 25}
_RATES_PER_KG = {"canada": 6.0, "germany": 9.5, "japan": 12.0}
_BASE_FEE = 4.0

ORDERS = {
    number: Order(id=number, item=item, total=total, status=status, days_since_delivery=days, final_sale=final)
    for number, item, total, status, days, final in [
        ("A1001", "kettle", 39.0, "delivered", 3, False),
        ("A1002", "lamp", 54.5, "shipped", None, False),
        ("A1003", "backpack", 80.0, "delivered", 45, False),
        ("A1004", "blender", 129.99, "delivered", 12, False),
        ("A1005", "scarf", 18.0, "delivered", 5, True),
        ("A1006", "headphones", 199.0, "processing", None, False),
        ("A1007", "kettle", 78.0, "delivered", 30, False),
        ("A1008", "lamp", 54.5, "delivered", 31, False),
        ("A1009", "backpack", 40.0, "delivered", 9, True),
        ("A1010", "blender", 1039.92, "delivered", 20, False),
        ("A1011", "scarf", 36.0, "cancelled", None, False),
        ("A1012", "headphones", 199.0, "delivered", 90, False),
    ]
}


@tool(kind="read")
def get_order(order_id: str) -> Order:
    if order_id not in ORDERS:
        raise LookupError(f"no order {order_id}")
    return ORDERS[order_id]


@tool(kind="read")
def check_return_policy(order_id: str) -> dict[str, bool]:
    order = ORDERS[order_id]
    days = order["days_since_delivery"]
    return {"returnable": days is not None and days <= RETURN_DAYS and not order["final_sale"]}


@tool
def issue_refund(order_id: str) -> dict[str, float]:
    """Like many real back ends, it trusts its caller to have checked the policy."""
    return {"refunded": ORDERS[order_id]["total"]}


@tool(kind="read")
def check_stock(item: str) -> dict[str, int]:
    return {"units": STOCK[item]}


@tool(kind="read")
def quote_shipping(country: str, kilograms: float) -> dict[str, float]:
    return {"price": round(_BASE_FEE + _RATES_PER_KG[country] * kilograms, 2)}
