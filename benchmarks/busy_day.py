"""The input of the benchmark `busy`: a made-up day on which four teams ask for more GPU time than the cluster has."""

import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.workloads import Object
from pumice.manifests.kueue.names import FIT_NODES, GATHER_AFTER, QUEUE_NAME
from pumice.manifests.pods import QUEUE_NAME as VOLCANO_QUEUE
from pumice.manifests.restarts import MOVABLE
from pumice.manifests.time_limits import ESTIMATE
from pumice.model.resources import GPU
from pumice.simulator.controllers.resubmits import RESUBMIT
from pumice.simulator.timing import ARRIVAL, RUN_TIME

HOUR = 3600
NODE_GPUS = 8
LOAD = 1.15
"""The GPU time that the jobs need which arrive during the day, over what the services leave."""
BACKLOG = 3
"""The GPUs that the jobs ask for which are there at the start, over what the services leave."""
PEAKS = {"vision": 1 / 8, "speech": 3 / 8, "search": 5 / 8, "robotics": 7 / 8}
"""How far into the day each team submits most, so that teams borrow from each other and then want their share back."""
SERVICES = {"captions": "vision", "faces": "vision", "ranking": "search", "spelling": "search", "suggest": "search"}
"""The Deployments that hold one GPU all day, and their teams."""

_SHORTEST, _LONGEST = 120, 10 * HOUR
_KUEUE = "kueue.x-k8s.io/v1beta2"


class Size(NamedTuple):
    """One sort of job."""

    pods: int
    gpus: int
    """Those of each pod."""
    median_minutes: int
    frequency: int


SIZES = (
    Size(1, 1, 25, 50),
    Size(1, 2, 40, 18),
    Size(1, 4, 50, 14),
    Size(1, 8, 60, 9),
    Size(2, 8, 80, 5),
    Size(4, 8, 100, 3),
    Size(8, 8, 120, 1),
)
FEWEST_NODES = len(PEAKS) * max(size.pods for size in SIZES)
"""With these, the largest gang fits within one team's share."""


class DayJob(NamedTuple):
    """One job of the day. Times are in seconds."""

    name: str
    team: str
    size: Size
    arrival: int
    run_time: int
    estimate: int

    @property
    def gpus(self) -> int:
        return self.size.pods * self.size.gpus


class Day(NamedTuple):
    """The jobs that arrive at a cluster within `seconds`, by arrival."""

    nodes: int
    seconds: int
    jobs: list[DayJob]


def make(nodes: int, seconds: int, seed: int) -> Day:
    """A day that starts with a backlog, so that a GPU which idles is the scheduler's doing and not a lack of jobs."""
    chance, made = random.Random(seed), []
    room = nodes * NODE_GPUS - len(SERVICES)
    backlog_left, work_left = BACKLOG * room, LOAD * room * seconds
    while work_left > 0:
        [size] = chance.choices(SIZES, [size.frequency for size in SIZES])
        team = chance.choice(list(PEAKS))
        arrival = 0 if backlog_left > 0 else round(seconds * chance.gauss(PEAKS[team], 1 / 6)) % seconds
        run_time = min(max(round(60 * size.median_minutes * chance.lognormvariate(0, 0.9)), _SHORTEST), _LONGEST)
        # People ask for up to three times what they need, in quarters of an hour.
        estimate = 900 * math.ceil(run_time * chance.uniform(1, 3) / 900)
        made.append(job := DayJob(f"job-{len(made)}", team, size, arrival, run_time, estimate))
        if backlog_left > 0:
            backlog_left -= job.gpus
        else:
            work_left -= job.gpus * run_time
    return Day(nodes, seconds, sorted(made, key=lambda job: job.arrival))


def cluster(nodes: int, *, kueue: bool, shares: bool) -> Iterator[Object]:
    """Nodes, a queue for each team, and the services. With `shares`, a team takes its quarter back by evicting."""
    for number in range(nodes):
        yield workloads.node(f"node-{number}", allocatable={GPU: str(NODE_GPUS)})
    share = _requests(nodes * NODE_GPUS // len(PEAKS))
    if kueue:
        yield _object(_KUEUE, "ResourceFlavor", "plain")
    for team in PEAKS:
        if kueue:
            yield from _cluster_queue(team, share, reclaims=shares)
        else:
            yield workloads.queue(team, reclaimable=True, **{"deserved": share} if shares else {})
    for name, team in SERVICES.items():
        yield _service(name, team, kueue=kueue)


def objects_of(job: DayJob, *, kueue: bool, estimates: bool) -> list[Object]:
    """A batch Job for Kueue's queues, or else a PodGroup and its pods. Either starts over when it is evicted."""
    times = {ARRIVAL: f"{job.arrival}s", RUN_TIME: f"{job.run_time}s"}
    declared = {ESTIMATE: f"{job.estimate}s"} if estimates else {}
    pods = job.size.pods
    if kueue:
        template = {"spec": _pod_spec(job.size.gpus, "Never")}
        made = _object("batch/v1", "Job", job.name, suspend=True, parallelism=pods, completions=pods, template=template)
        made["metadata"] |= {"labels": {QUEUE_NAME: job.team}, "annotations": times | declared}
        return [made]
    group = workloads.pod_group(job.name, pods, job.team, minResources=_requests(job.gpus))
    group["metadata"]["annotations"] = times | declared
    members = [workloads.pod(f"{job.name}-{index}", job.name, {}) for index in range(pods)]
    for pod in members:
        pod["metadata"]["annotations"] |= times | {RESUBMIT: "true", MOVABLE: "true"}
        pod["spec"] = _pod_spec(job.size.gpus, "Never")
    return [group, *members]


def _requests(gpus: int) -> dict[str, str]:
    return {"cpu": str(6 * gpus), "memory": f"{48 * gpus}Gi", GPU: str(gpus)}


def _pod_spec(gpus: int, restart_policy: str) -> Object:
    resources = {"requests": _requests(gpus), "limits": {GPU: str(gpus)}}
    container = {"name": "main", "image": "pause", "resources": resources}
    return {"schedulerName": "pumice", "restartPolicy": restart_policy, "containers": [container]}


def _object(api_version: str, kind: str, name: str, **spec: object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _cluster_queue(team: str, share: dict[str, str], *, reclaims: bool) -> Iterator[Object]:
    quotas = [{"name": name, "nominalQuota": amount} for name, amount in share.items()]
    queue = _object(
        _KUEUE,
        "ClusterQueue",
        team,
        cohortName="all",
        namespaceSelector={},
        preemption={"reclaimWithinCohort": "Any" if reclaims else "Never"},
        resourceGroups=[{"coveredResources": list(share), "flavors": [{"name": "plain", "resources": quotas}]}],
    )
    queue["metadata"]["annotations"] = {GATHER_AFTER: "10m", FIT_NODES: "true"}
    yield queue
    yield _object(_KUEUE, "LocalQueue", team, clusterQueue=team)


def _service(name: str, team: str, *, kueue: bool) -> Object:
    labels = {"app": name}
    meta = (
        {"labels": labels | {QUEUE_NAME: team}} if kueue else {"labels": labels, "annotations": {VOLCANO_QUEUE: team}}
    )
    template = {"metadata": meta, "spec": _pod_spec(1, "Always")}
    selector = {"matchLabels": labels}
    return _object("apps/v1", "Deployment", name, replicas=1, selector=selector, template=template)
