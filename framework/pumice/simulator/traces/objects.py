"""The Kubernetes objects that a trace's rows stand for."""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from pumice.manifests.kinds import BATCH_JOB, NODE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME as KUEUE_QUEUE
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.time_limits import ESTIMATE
from pumice.model.resources import CPU, GPU, GPU_MILLI, MEMORY, FrozenMap, quantities
from pumice.model.values import format_duration
from pumice.simulator.controllers.resubmits import RESUBMIT
from pumice.simulator.manifest import Manifest
from pumice.simulator.schema import MAX_REPLICAS
from pumice.simulator.timing import ARRIVAL, MAX_SECONDS, RUN_TIME
from pumice.simulator.traces.table import Row, Table
from pumice.simulator.validation import MAX_PODS

GPU_MODEL = "nvidia.com/gpu.product"
_GPU_COUNT = "pumice.dev/gpu-count"
_FIRST_SERIAL_DATE, _LAST_SERIAL_DATE = 36_500, 55_000
"""The years 2000 to 2050 as a spreadsheet counts days."""
_WHOLE = re.compile(r"[+-]?[0-9]{1,9}(?=([.,]0*)?$)")


def nodes_of(table: Table) -> Iterator[Manifest]:
    for row, name in _named(table, "node"):
        labels = {"kubernetes.io/hostname": name}
        if model := row.optional("gpu-model"):
            labels[GPU_MODEL] = model
        if (gpus := row.gpus("gpu") or 0) % 1:
            row.fail("gpu", "a node has a whole number of GPUs")
        status = {"allocatable": quantities(_resources(row, int(gpus)))}
        yield Manifest(_object(NODE, {"name": name, "labels": labels}, status=status))


def jobs_of(table: Table, warn: Callable[[str], None]) -> Iterator[Manifest]:
    """A job for each row, after the Queues and PriorityClasses that rows name and the input may lack."""
    arrivals = [row.seconds("arrival") for row in table.rows]
    first = min((arrival for arrival in arrivals if arrival is not None), default=0.0)
    if _FIRST_SERIAL_DATE < first <= max(filter(None, arrivals), default=0) < _LAST_SERIAL_DATE and first % 1:
        warn(f"{table.source}: arrivals are read as seconds; if they are dates, save them like 2026-01-31 12:00:00")
    needed: dict[tuple[Kind, str], Object] = {}
    jobs: list[Manifest] = []
    pods = 0
    for (row, name), arrival in zip(_named(table, "name"), arrivals, strict=True):
        if "arrival" in table.fields and (
            arrival is None or row.is_date("arrival") != table.rows[0].is_date("arrival")
        ):
            row.fail("arrival", "every row needs an arrival, and either all are dates or none")
        jobs += map(Manifest, _objects(row, name, (arrival or 0.0) - first, needed))
        if (pods := pods + _pods(row)) > MAX_PODS:
            row.fail("pods", f"with this row, the trace has more than the limit of {MAX_PODS:,} pods")
    timed = next((field for field in ("run-time", "end") if field in table.fields), None)
    if timed and (endless := [row for row in table.rows if _run_time(row) is None]):
        count = f"{len(endless):,} of {len(table.rows):,} rows"
        warn(f"{endless[0].place(timed)} it gives no time, so this job never ends ({count})")
    for (kind, name), fields in needed.items():
        yield Manifest(_object(kind, {"name": name}, **fields), if_absent=True)
    yield from jobs


def _named(table: Table, field: str) -> Iterator[tuple[Row, str]]:
    lines: dict[tuple[str, str], int] = {}
    for number, row in enumerate(table.rows, 1):
        name = _name(row.text(field)) if field in table.fields else f"job-{number}"
        if not name:
            row.fail(field, "the name is missing")
        if (line := lines.setdefault((_shared_name(row, "namespace") or "default", name), row.line)) != row.line:
            row.fail(field, f"{name!r} is on line {line} too; each row needs a name of its own")
        yield row, name


def _name(text: str) -> str:
    return text.replace("/", "-")[:253]


def _shared_name(row: Row, field: str) -> str:
    """A name that many rows share, and may spell differently."""
    return _name(row.folded(field).lower())


def _resources(row: Row, gpus: int, each: int = 1000) -> FrozenMap[int]:
    amounts = {
        CPU: (row.required_amount("cpu", "write 0 for none") or 0) * 1000,
        MEMORY: row.required_amount("memory", "write 0 for none") or 0,
        **({GPU: gpus} if each == 1000 else {GPU_MILLI: gpus * each}),
    }
    return FrozenMap({name: math.ceil(amount) for name, amount in amounts.items() if amount})


def _gpus(row: Row) -> tuple[int, int]:
    """How many GPUs each pod of the row asks for, and how many thousandths of each."""
    has_count = "gpu" in row.table.fields
    amount = row.gpus("gpu" if has_count else "gpu-share") or 0
    share = row.amount("gpu-share") if has_count and amount else None
    if share and share > 1:
        row.fail("gpu-share", "this is more than one GPU; write it like 0.5 or 500m, or give its unit with --column")
    if share and amount % 1:
        row.fail("gpu", "beside gpu-share, this is a whole number of GPUs")
    count = math.ceil(amount)
    return count, math.ceil(1000 * (share or amount / count)) if count else 1000


def _run_time(row: Row) -> float | None:
    if (seconds := row.seconds("run-time")) is not None:
        return _span(row, "run-time", seconds)
    if (end := row.seconds("end")) is None:
        return None
    start = row.seconds("start")
    if start is None and "start" in row.table.fields and "arrival" not in row.table.fields:
        row.fail("start", "a job with an end needs a start, as the file has no arrivals")
    return _span(row, "end", end - ((row.seconds("arrival") or 0.0) if start is None else start))


def _estimate(row: Row) -> dict[str, str]:
    """The annotation that tells the scheduler how long the job's owner expects it to run, if the row says."""
    if (seconds := row.seconds("estimate")) is None:
        return {}
    if seconds < 0:
        row.fail("estimate", "an estimate cannot be negative; leave the cell empty if there is none")
    return {ESTIMATE: format_duration(math.ceil(_span(row, "estimate", seconds)))}


def _span(row: Row, field: str, seconds: float) -> float:
    if seconds < 0:
        row.fail(field, "the job ends before it starts")
    if not seconds <= MAX_SECONDS:
        row.fail(field, f"this is beyond the limit of 100 years; give its unit, as in --column {field}=HEADER:ms")
    return seconds


def _objects(row: Row, name: str, arrival: float, needed: dict[tuple[Kind, str], Object]) -> list[Object]:
    """A PodGroup and its pods, or a Job for a queue of Kueue's."""
    gpus, each = _gpus(row)
    count, resources, priority = _pods(row), _resources(row, gpus, each), row.optional("priority").lower()
    spread = {_GPU_COUNT: str(gpus)} if gpus > 1 and each < 1000 else {}
    if value := _WHOLE.match(priority):
        priority = f"priority-{int(value[0])}"
        needed[PRIORITY_CLASS, priority] = {"value": int(value[0])}
    annotations = {ARRIVAL: repr(_span(row, "arrival", arrival))}
    if (seconds := _run_time(row)) is not None:
        annotations[RUN_TIME] = repr(seconds)
    meta: Object = {"name": name, "namespace": _shared_name(row, "namespace") or "default"}
    meta["annotations"] = annotations | _estimate(row)
    spec = _pod_spec(resources, row.optional("gpu-model"), priority)
    if local_queue := _shared_name(row, "local-queue"):
        meta["labels"] = {KUEUE_QUEUE: local_queue}
        template = {"metadata": {"annotations": spread}, "spec": spec} if spread else {"spec": spec}
        job = {"suspend": True, "parallelism": count, "completions": count, "template": template}
        return [_object(BATCH_JOB, meta, spec=job)]
    queue = _shared_name(row, "queue") or "default"
    needed[QUEUE, queue] = {"spec": {"reclaimable": True}}
    least = quantities({resource: amount * count for resource, amount in resources.items()})
    group = {"queue": queue, "minMember": count, "minResources": least, "priorityClassName": priority}
    marks = annotations | spread | {GROUP_NAME: name, RESUBMIT: "true"}
    pod = _object(POD, {"generateName": f"{name}-", "namespace": meta["namespace"], "annotations": marks}, spec=spec)
    return [_object(POD_GROUP, meta, spec=group), *[pod] * count]


def _object(kind: Kind, meta: Object, **fields: object) -> Object:
    return {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": meta, **fields}


def _pods(row: Row) -> int:
    pods = row.required_amount("pods", "write 1 for a single pod")
    if pods is not None and (pods % 1 or not 1 <= pods <= MAX_REPLICAS):
        row.fail("pods", f"{row.text('pods')[:60]!r} is not a whole number from 1 to {MAX_REPLICAS:,}")
    return int(pods or 1)


@lru_cache(maxsize=4096)
def _pod_spec(resources: FrozenMap[int], models: str, priority: str) -> Object:
    container = {"name": "main", "image": "trace", "resources": {"requests": quantities(resources)}}
    spec: Object = {"schedulerName": "pumice", "restartPolicy": "Never", "containers": [container]}
    if models:
        values = [model.strip() for model in models.split("|")]
        terms = [{"matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": values}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    return spec | {"priorityClassName": priority} if priority else spec
