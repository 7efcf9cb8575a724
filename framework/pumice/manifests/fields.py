"""Reading and merging the nested dicts and lists of which objects are made."""

from typing import Any

from pumice.manifests.kinds import Object


def dig(value: Any, *path: str | int) -> Any:
    """The value at this path of keys and list indexes; None if there is none."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list | tuple) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def merged(base: Object, more: Object | None) -> Object:
    """Two objects in one, at every depth. Where they disagree, `more` wins.

    The result shares parts with both, so do not change it in place.
    """
    if not more:
        return base
    both = base | more
    for name, value in base.items():
        if isinstance(value, dict) and isinstance(more.get(name), dict):
            both[name] = merged(value, more[name])
    return both
