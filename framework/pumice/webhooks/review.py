"""The API server's AdmissionReview, and the answer to it."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.webhooks.rules import Webhooks

_MOST_PROBLEMS, _LONGEST_PROBLEM = 50, 500


class _Kind(Struct):
    kind: str
    group: str = ""


class Request(Struct, rename="camel"):
    """The part of an AdmissionReview that asks. `object` is None for a deletion, and `old_object` for a creation."""

    uid: str
    kind: _Kind
    namespace: str = ""
    object: dict[str, Any] | None = None
    old_object: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for obj in filter(None, (self.object, self.old_object)):
            if not isinstance(obj.get("metadata"), dict):
                raise ValueError("an object needs metadata")
            if self.namespace:
                obj["metadata"]["namespace"] = self.namespace


def mutation(webhooks: Webhooks, request: Request) -> Object:
    """The response of a mutating webhook."""
    response: Object = {"uid": request.uid, "allowed": True}
    if obj := request.object:
        mutated = webhooks.mutate(request.kind.group, request.kind.kind, obj, request.old_object)
        if patch := list(_json_patch(obj, mutated, "")):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}
    return response


def validation(webhooks: Webhooks, request: Request) -> Object:
    """The response of a validating webhook. `kubectl` prints each of the causes, and other clients the message."""
    kind, obj = request.kind, request.object or request.old_object
    problems = webhooks.problems(kind.group, kind.kind, request.object, request.old_object)
    if not (obj and problems):
        return {"uid": request.uid, "allowed": True}
    shown = [problem[:_LONGEST_PROBLEM] for problem in problems[:_MOST_PROBLEMS]]
    parts = (problem.partition(": ") for problem in shown)
    causes = [{"field": path if text else "spec", "message": text or path} for path, _, text in parts]
    details = {"group": kind.group, "kind": kind.kind, "name": obj["metadata"].get("name", ""), "causes": causes}
    status = {"code": 422, "reason": "Invalid", "message": "".join(f"\n* {each}" for each in shown), "details": details}
    return {"uid": request.uid, "allowed": False, "status": status}


def _json_patch(old: Object, new: Object, path: str) -> Iterator[Object]:
    """The operations of RFC 6902 that turn `old` into `new`. A list that differs is replaced whole."""
    for key in old | new:
        before, after, here = old.get(key), new.get(key), f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if before is after or before == after:
            continue
        if after is None:
            yield {"op": "remove", "path": here}
        elif isinstance(before, dict) and isinstance(after, dict):
            yield from _json_patch(before, after, here)
        else:
            yield {"op": "add", "path": here, "value": after}
