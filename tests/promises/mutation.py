"""Changes one function of the scheduler in this process, and changes it back. No file is touched."""

import ast
import inspect
import pkgutil
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import CodeType, FunctionType


class StaleMutant(Exception):
    """The code that a mutant changes has been renamed or rewritten."""


@dataclass(frozen=True)
class Mutant:
    """One deliberate fault in a function. Give either `returns` or `replaces`."""

    target: str
    """ "module:function" or "module:Class.method"."""
    returns: str = ""
    """An expression that the function returns at once. It may use the function's arguments."""
    replaces: tuple[str, str] = ("", "")
    """Text that occurs once in the function, and what takes its place."""
    try_first: str = ""
    """The family that is most likely to catch it. This only saves time."""
    also: "Mutant | None" = None
    """A second fault, in code that would otherwise make up for the first."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The function's code is exchanged, and not its name, so that modules which have imported it see the fault."""
        function = self._function()
        original, function.__code__ = function.__code__, self._code(function)
        try:
            with self.also.applied() if self.also else nullcontext():
                yield
        finally:
            function.__code__ = original

    def _function(self) -> FunctionType:
        try:
            return pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError) as error:
            raise StaleMutant(f"{self.target}: {error}") from error

    def _code(self, function: FunctionType) -> CodeType:
        source = textwrap.dedent(inspect.getsource(function))
        old, new = self.replaces
        if not self.returns and source.count(old) != 1:
            raise StaleMutant(f"{self.target} has {old!r} {source.count(old)} times, not once")
        module = ast.parse(source.replace(old, new))
        if self.returns:
            (definition,) = module.body
            definition.body = ast.parse(f"return {self.returns}").body
        compiled = compile(module, f"<mutant of {self.target}>", "exec")
        return next(each for each in compiled.co_consts if getattr(each, "co_name", "") == function.__name__)
