"""What the checker raises."""


class BrokenPromise(AssertionError):
    """`promise` is its number in docs/guarantees.md; 0 stands for an overcommitted node or queue."""

    def __init__(self, promise: int, rule: str, details: str = "") -> None:
        title = f"promise {promise} is broken" if promise else "overcommitted"
        super().__init__(f"{title}: {rule}{': ' if details else ''}{details}")
        self.promise = promise
        self.rule = rule
