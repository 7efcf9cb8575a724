"""Cheapest node first."""

from pumice.api import Arguments, Node, Task, hookimpl


class CheapestNode:
    """Prefer cheap nodes, and keep a pod off those that cost more than it offers."""

    class Args(Arguments):
        label: str = "example.com/price"
        weight: float = 100

    def __init__(self, args: Args) -> None:
        self.args = args

    def price(self, node: Node) -> float:
        return float(node.labels.get(self.args.label, 0))

    @hookimpl
    def filter_node(self, task: Task, node: Node) -> str | None:
        offer = task.annotations.get("example.com/max-price")
        return "too expensive" if offer and self.price(node) > float(offer) else None

    @hookimpl
    def score_node(self, node: Node) -> float:
        return -self.args.weight * self.price(node)
