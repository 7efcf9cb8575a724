"""Patches that leave their target as it is and share what they do not change."""

from collections.abc import Sequence
from typing import Any

from pumice.manifests.kinds import Object


def merge(target: Any, patch: Object, *, strategic: bool = False) -> Object:
    """A JSON merge patch; if `strategic`, conditions are merged by type as well."""
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif strategic and key == "conditions":
            merged[key] = with_conditions(merged.get(key), *value)
        else:
            merged[key] = merge(merged.get(key), value, strategic=strategic) if isinstance(value, dict) else value
    return merged


def with_conditions(conditions: Sequence[Object] | None, *changes: Object) -> list[Object]:
    by_type = {condition.get("type"): condition for condition in conditions or ()}
    for change in changes:
        if change.get("$patch") == "delete":
            by_type.pop(change["type"], None)
        else:
            by_type[change["type"]] = merge(by_type.get(change["type"]), change)
    return list(by_type.values())


def apply_patch(last: Any, new: Any) -> Any:
    """What `kubectl apply` sends: all of `new`, and the removal of what only the last applied version had."""
    if not (isinstance(last, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(last) | {key: apply_patch(last.get(key), value) for key, value in new.items()}
