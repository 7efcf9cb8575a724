"""What the checker raises."""


class BrokenPromise(AssertionError):
    """The scheduler did something that docs/guarantees.md rules out.

    `promise` is the number on that page; 0 stands for an overcommitted node or queue. `rule` says what went wrong
    without naming any object, so that equal faults can be told from different ones.
    """

    def __init__(self, promise: int, rule: str, details: str = "") -> None:
        title = f"promise {promise} is broken" if promise else "overcommitted"
        super().__init__(f"{title}: {rule}{': ' if details else ''}{details}")
        self.promise = promise
        self.rule = rule
