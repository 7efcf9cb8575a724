"""A depth-first search with a bound on its steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

Choices: TypeAlias = Iterator["Choices | None"]
"""A generator that makes one choice after another, and undoes each when it is resumed.

After each it yields the choices that follow, or None if nothing is left to choose.
"""


@dataclass
class Budget:
    """How many steps a search may take. Nested searches share one."""

    limit: int
    taken: int = 0

    @property
    def is_spent(self) -> bool:
        return self.taken >= self.limit


def backtrack(first: Choices, budget: Budget) -> bool:
    """Whether some series of choices reaches an end within the budget. If not, the caller rolls back."""
    stack = [first]
    while stack and not budget.is_spent:
        try:
            following = next(stack[-1])
        except StopIteration:
            stack.pop()
            continue
        if following is None:
            return True
        stack.append(following)
    return False
