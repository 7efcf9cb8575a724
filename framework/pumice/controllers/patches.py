"""Parts of patches that several controllers build."""

from pumice.manifests.kinds import Kind, Object
from pumice.manifests.writes import Write, patch


def merged(base: Object, more: Object) -> Object:
    """Both in one, at every depth. Where they disagree, `more` wins."""
    both = base | more
    for name, value in more.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            both[name] = merged(base[name], value)
    return both


def remove_finalizer(kind: Kind, obj: Object, finalizer: str) -> list[Write]:
    """No write if the object does not have it."""
    present = obj["metadata"].get("finalizers") or ()
    if finalizer not in present:
        return []
    left = [name for name in present if name != finalizer]
    return [patch(kind, obj, {"metadata": {"finalizers": left or None}}, unchanged=True)]
