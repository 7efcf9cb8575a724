"""The checker's own reading of fields, and arithmetic: thousandths of a CPU, and whole units of everything else."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

Amounts = Mapping[str, int]
Json = Mapping[str, Any]

_DECIMAL = dict(zip("numkMGTPE", (-9, -6, -3, 3, 6, 9, 12, 15, 18), strict=True))
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d+(?:\.\d+)?)(ns|us|µs|ms|s|m|h)"


@cache
def _whole(text: str, thousandths: bool) -> int:
    if text.endswith("i"):
        number = Decimal(text[:-2]) * Decimal(1024) ** ("KMGTPE".index(text[-2]) + 1)
    elif text[-1] in _DECIMAL:
        number = Decimal(text[:-1]).scaleb(_DECIMAL[text[-1]])
    else:
        number = Decimal(text)
    return math.ceil(number * 1000 if thousandths else number)


def amount(resource: str, written: object) -> int:
    return _whole(str(written).strip(), resource == "cpu")


def amounts(written: Json | None) -> dict[str, int]:
    return {resource: amount(resource, value) for resource, value in (written or {}).items()}


def summed(parts: Iterable[Amounts]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for resource, more in part.items():
            total[resource] = total.get(resource, 0) + more
    return total


def dig(obj: Json | None, *path: str) -> Any:
    """The value at a path; an empty dict if it is absent or null."""
    value: Any = obj
    for name in path:
        value = value.get(name) if value else None
    return {} if value is None else value


def true_condition(obj: Json, name: str) -> Json:
    """The object's condition of this type if its status is True; otherwise an empty dict."""
    return next((c for c in dig(obj, "status", "conditions") if c["type"] == name and c["status"] == "True"), {})


def is_true(obj: Json, name: str) -> bool:
    return bool(true_condition(obj, name))


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def created(obj: Json) -> float:
    return seconds(obj["metadata"]["creationTimestamp"])


def duration(written: str) -> float | None:
    """The seconds in a Go duration such as "1h30m"; None if it is written in any other way."""
    if not re.fullmatch(f"({_DURATION_PART})+", written):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, written))


def request_of(spec: Json) -> dict[str, int]:
    """The most that a pod needs at any moment of its life, plus its overhead."""
    sidecars: list[Amounts] = []
    moments = []
    for container in dig(spec, "initContainers"):
        if container.get("restartPolicy") == "Always":
            sidecars.append(_asked(container))
        else:
            moments.append(summed([*sidecars, _asked(container)]))
    moments.append(summed([*sidecars, *map(_asked, dig(spec, "containers"))]))
    peak = {resource: max(moment.get(resource, 0) for moment in moments) for resource in summed(moments)}
    peak = amounts(dig(spec, "resources", "limits")) | peak | amounts(dig(spec, "resources", "requests"))
    return {resource: n for resource, n in summed([peak, amounts(spec.get("overhead"))]).items() if n}


def held_by(pod: Json) -> dict[str, int]:
    """The largest of a pod's wanted, allocated and actuated sizes. One that the node can never give does not count."""
    spec, status = pod["spec"], dig(pod, "status")
    reports = {
        each["name"]: each for each in (*dig(status, "initContainerStatuses"), *dig(status, "containerStatuses"))
    }
    if not (reports or "resources" in status):
        return request_of(spec)
    infeasible = true_condition(pod, "PodResizePending").get("reason") == "Infeasible"
    sizes = [] if infeasible else [request_of(spec)]
    for path in (("allocatedResources",), ("resources", "requests")):
        size = dict(spec)
        for field in ("initContainers", "containers"):
            size[field] = []
            for container in dig(spec, field):
                report = reports.get(container["name"])
                reported = dig(report, *path) or dig(report, "allocatedResources")
                size[field].append(
                    {**container, "resources": {"requests": reported}} if reported or infeasible else container
                )
        of_pod = {"resources": {"requests": dig(status, *path)}}
        if dig(status, "allocatedResources") and dig(status, "resources", "requests"):
            size |= {"initContainers": [], "containers": [of_pod]}
        if dig(spec, "resources", "requests") and "resources" in status and dig(status, *path):
            size |= of_pod
        sizes.append(request_of(size))
    return {resource: max(size.get(resource, 0) for size in sizes) for resource in summed(sizes)}


def _asked(container: Json) -> dict[str, int]:
    return amounts(dig(container, "resources", "limits")) | amounts(dig(container, "resources", "requests"))
