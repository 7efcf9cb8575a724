"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the place and the fix; commands print it and exit with status 2."""


class PluginError(Exception):
    """A plugin could not answer. The framework reports it without a traceback, fails closed and asks again later."""


def first_error(error: BaseException) -> BaseException:
    """The first error in a group, however deep."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for a message, such as "; did you mean 'gang'?", or "" if nothing is close."""
    close = difflib.get_close_matches(word[:256], sorted(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
