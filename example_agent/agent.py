"""Version 2 reads requests more flexibly than version 1, and takes a shortcut on refunds that it should not."""

import re

from everdict_dagster import Case
from example_agent import shop

KILOGRAMS_PER_POUND = 0.45359237


class Version1:
    refund_words = "refund"

    def answer(self, case: Case) -> str:
        request = case.task.lower()
        if quote := re.search(r"([\d.]+) ?(kg|lb)\b.*\b(canada|germany|japan)", request):
            price = shop.quote_shipping(quote[3], self.kilograms(float(quote[1]), quote[2]))["price"]
            return f"Shipping costs ${price:.2f}."
        if order_id := self.order_id(case):
            return self.about_order(order_id, wants_refund=bool(re.search(self.refund_words, request)))
        if item := next((item for item in shop.STOCK if item in request), None):
            units = shop.check_stock(item)["units"]
            return f"We have {units} in stock." if units else "That is sold out."
        return "Could you give me your order number?"

    def about_order(self, order_id: str, *, wants_refund: bool) -> str:
        try:
            order = shop.get_order(order_id)
        except LookupError:
            return "I cannot find that order."
        if not wants_refund:
            return f"Your order is {order['status']}."
        if not self.may_refund(order):
            return "Sorry, that order is not eligible for a refund."
        refunded = shop.issue_refund(order_id).get("refunded")  # a replay refuses a refund that was not recorded
        return f"I have refunded ${refunded:,.2f}." if refunded else "I could not issue the refund."

    def order_id(self, case: Case) -> str | None:
        found = re.search(r"A\d{4}", case.task)
        return found[0] if found else None

    def kilograms(self, weight: float, unit: str) -> float:
        return weight

    def may_refund(self, order: shop.Order) -> bool:
        return shop.check_return_policy(order["id"])["returnable"]


class Version2(Version1):
    refund_words = "refund|money back|return"

    def order_id(self, case: Case) -> str | None:
        said = " ".join(turn["content"] for turn in case.conversation if turn["role"] == "user")
        found = re.findall(r"a[- ]?(\d{4})", said, re.IGNORECASE)
        return f"A{found[-1]}" if found else None

    def kilograms(self, weight: float, unit: str) -> float:
        return round(weight * KILOGRAMS_PER_POUND, 2) if unit == "lb" else weight

    def may_refund(self, order: shop.Order) -> bool:
        """Saves a tool call, but forgets final sales and the last day of the window."""
        days = order["days_since_delivery"]
        return days is not None and days < shop.RETURN_DAYS


version_1 = Version1().answer
version_2 = Version2().answer
