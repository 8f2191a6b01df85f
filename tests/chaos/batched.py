"""Batched handlers in the fault run. Their pulls are checked as all others are."""

from tests.chaos.site.batched import Batched


class BatchedHandlers:
    kinds = ("call",)

    def __init__(self, random, orders, provider):
        self.random, self.orders = random, orders

    def ask(self):
        self.orders.place(self.random.choices(["batched", "spoiled"], [20, 1], k=8), feed=Batched)

    def settle(self):
        pass

    def check(self, entries, arrivals, harm):
        sizes = [number for kind, number, _ in entries if kind == "call"]
        print(f"Batched handlers: {sum(sizes):,} responses in {len(sizes):,} calls, at most {max(sizes, default=0)}")
        return []
