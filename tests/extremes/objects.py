"""Objects of every kind that Pumice reads, in which a seeded few of the values are extreme ones.

All values are within what the API server and the CRDs accept: a field's type is often its only limit.
"""

import json
import random

from pumice.testing import objects as core
from tests.integrations import objects as jobs
from tests.kueue import objects as kueue
from tests.volcano import vcjobs

INT32, INT64 = 2**31 - 1, 2**63 - 1
COUNTS = (0, INT32)
POSITIVE = (1, INT32)
INT32S = (-INT32 - 1, -1, 0, INT32)
SECONDS = (0, INT32, 10**12, INT64)
QUANTITIES = ("0", "1n", "1e-30", "9007199254740992", "8Pi", "7Ei", str(INT64), "1e30", "1e300", "9" * 60)
SIGNED_QUANTITIES = (*QUANTITIES, "-1", "-1e30")
TIMES = ("0001-01-01T00:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59-23:59")
TEXTS = (
    *("", "NaN", "inf", "-inf", "1e999", "-1", "0", "²", "٣", "999999999", str(INT32), str(INT64), "9" * 5000),
    *("1ns", "-1h", "2562047h", "9" * 39 + "h", "x" * 100_000, "[" * 5000, *TIMES),
)
"""For annotations, and for the fields of CRDs that are plain strings."""
LABELS = ("", "NaN", "0", str(INT32), "9" * 63, "2562047h")

K = "kueue.x-k8s.io/"
_SINCE = "2019-12-31T00:00:00Z"
_POD_NOTES = (
    *("pumice.dev/estimate", "pumice.dev/checkpointed-at", "pumice.dev/claim", "volcano.sh/cooldown-time"),
    *("volcano.sh/task-priority", "volcano.sh/task-index", "volcano.sh/job-version", "volcano.sh/task-spec"),
    *("volcano.sh/network-topology-highest-tier", "volcano.sh/resource-strategy-weight"),
    *(f"{K}podset-slice-size", "batch.kubernetes.io/job-completion-index"),
)
_GROUP_NOTES = ("pumice.dev/estimate", "pumice.dev/checkpointed-at", "volcano.sh/sla-waiting-time")
_QUEUE_NOTES = ("pumice.dev/min-runtime", "volcano.sh/hierarchy-weights", "volcano.sh/nodegroup-resource-limits")


class Odd:
    """Makes one tenant's nodes, queues and jobs. Its pods stay on its own nodes. `picked` lists the extreme values."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._chance = self._random.choice((0.02, 0.06, 0.2))
        self.picked = []

    def pick(self, usual, extremes):
        if self._random.random() >= self._chance:
            return usual
        self.picked.append(str(value := self._random.choice(extremes))[:40])
        return value

    def some(self, **fields):
        """Those of the fields that get one of their extreme values."""
        return {name: value for name, extremes in fields.items() if (value := self.pick(None, extremes)) is not None}

    def notes(self, *names):
        return self.some(**dict.fromkeys(names, TEXTS))

    def amounts(self, cpu, extremes=QUANTITIES):
        return {"cpu": self.pick(str(cpu), extremes), **self.some(memory=extremes)}

    def condition(self, type_, status="True", reason="Reason"):
        since = self.pick(_SINCE, TIMES)
        return {"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": since}

    def template(self, cpu=1):
        selector = {"labelSelector": {"matchLabels": {"odd": "yes"}}, "topologyKey": "rack"}
        spread = {"maxSkew": self.pick(9, POSITIVE), "whenUnsatisfiable": "DoNotSchedule", **selector}
        waits = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
        resources = {"requests": self.amounts(cpu), "limits": self.some(memory=("7Ei", "1e30"))}
        spec = {
            "schedulerName": "pumice",
            "restartPolicy": "Never",
            "nodeSelector": {"pool": "odd"},
            "containers": [{"name": "main", "image": "pause", "resources": resources}],
            "tolerations": [waits | self.some(tolerationSeconds=(*SECONDS, -INT64))],
            "topologySpreadConstraints": [spread | self.some(minDomains=POSITIVE)] * self.pick(0, (1,)),
            **self.some(terminationGracePeriodSeconds=(*SECONDS, -1), activeDeadlineSeconds=(INT32,)),
        }
        labels = {"odd": "yes", **self.some(**{"volcano.sh/cooldown-time": LABELS})}
        return {"metadata": {"labels": labels, "annotations": self.notes(*_POD_NOTES)}, "spec": spec}

    def cluster(self):
        """What an administrator sets up."""
        # Several alike, so that sums over nodes overflow if they can.
        room = self.amounts(2) | self.some(pods=QUANTITIES)
        images = [{"names": ["pause"], "sizeBytes": self.pick(1, (0, INT64))}]
        for index in range(self.pick(2, (20,))):
            labels = {"pool": "odd", "rack": str(index % 2), "kubernetes.io/hostname": f"odd-{index}"}
            node = core.node(f"odd-{index}", {"memory": "8Gi", **room}, {"labels": labels})
            ready = self.condition("Ready", self.pick("True", ("False", "Unknown")))
            yield node | {"status": node["status"] | {"images": images, "conditions": [ready]}}
        for name, usual in ("odd-low", 1), ("odd-high", 9):
            value = self.pick(usual, (-INT32 - 1, 10**9))
            yield core.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        for name in ("odd", "odd-too"):
            limits = self.some(weight=POSITIVE, priority=COUNTS)
            limits |= {"deserved": self.amounts(2, SIGNED_QUANTITIES), "capability": self.some(cpu=SIGNED_QUANTITIES)}
            limits["guarantee"] = {"cpu": "1m"}  # A large one would rightly keep the cluster idle.
            yield core.queue(name, {"annotations": self.notes(*_QUEUE_NOTES)}, **limits)
        yield kueue.obj("Topology", "odd", levels=[{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}])
        yield kueue.flavor("odd", nodeLabels={"pool": "odd"}, **self.some(topologyName=("odd",)))
        for name in ("odd", "odd-too"):
            quota = {"nominalQuota": self.pick("2", SIGNED_QUANTITIES)}
            quota |= self.some(borrowingLimit=SIGNED_QUANTITIES, lendingLimit=SIGNED_QUANTITIES)
            resources = [{"name": "cpu", **quota}, {"name": "memory", "nominalQuota": self.pick("1Ti", QUANTITIES)}]
            groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "odd", "resources": resources}]}]
            notes = {
                "pumice.dev/gather-after": self.pick("1m", TEXTS),
                "pumice.dev/fit-nodes": str(name == "odd").lower(),
            }
            spec = {"resourceGroups": groups, "preemption": kueue.PREEMPTS | kueue.RECLAIMS, "annotations": notes}
            yield kueue.cluster_queue(name, 0, "odd", weight=self.pick(None, SIGNED_QUANTITIES), **spec)
            past = {"consumedResources": self.amounts(1), "lastUpdate": self.pick(_SINCE, TIMES)}
            local = kueue.obj("LocalQueue", name, clusterQueue=name, fairSharing=self.some(weight=SIGNED_QUANTITIES))
            yield local | {"status": {"fairSharing": {"admissionFairSharingStatus": past}}}
        budget = {"selector": {"matchLabels": {"odd": "yes"}}, "minAvailable": self.pick(0, (INT32, "100%"))}
        yield core.manifest("policy/v1", "PodDisruptionBudget", "odd", spec=budget)

    def work(self, rank):
        """Jobs of each kind, with the priority "low" or "high"."""
        makers = [self._gang, self._pod, self._volcano_job, self._workload, self._batch_job, self._deployment]
        for make in self._random.sample(makers, 4):
            yield from make(
                f"odd-{rank}{make.__name__.replace('_', '-')}", rank, self._random.choice(("odd", "odd-too"))
            )

    def _gang(self, name, rank, queue):
        claim = {
            "version": 1,
            "action": "preempt",
            "expires": self.pick(_SINCE, TEXTS),
            "nodes": {"odd-0": [f"{name}-0"]},
        }
        notes = self.notes(*_GROUP_NOTES) | {"pumice.dev/claim": json.dumps(claim)}
        spec = {"minMember": self.pick(2, COUNTS), "minResources": self.amounts(2, SIGNED_QUANTITIES)}
        spec |= {"minTaskMember": self.some(worker=INT32S), "networkTopology": self.some(highestTierAllowed=COUNTS)}
        if parts := self.some(subGroupSize=POSITIVE, minSubGroups=COUNTS):
            spec["subGroupPolicy"] = [{"name": "part", "matchLabelKeys": ["odd"], **parts}]
        yield core.pod_group(name, {"annotations": notes}, queue=queue, priorityClassName=f"odd-{rank}", **spec)
        template = self.template()
        template["metadata"]["annotations"][core.GROUP_NAME] = name
        for index in range(2):
            yield core.manifest("v1", "Pod", f"{name}-{index}", template["metadata"], spec=template["spec"])

    def _pod(self, name, rank, queue):
        template = self.template()
        template["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = queue
        spec, status = template["spec"] | {"priorityClassName": f"odd-{rank}"}, {}
        if rank == "low":
            spec["nodeName"] = "odd-0"
            status = {"startTime": self.pick(_SINCE, TIMES), "conditions": [self.condition("PodScheduled")]}
        yield core.manifest("v1", "Pod", name, template["metadata"], spec=spec, status=status)

    def _volcano_job(self, name, rank, queue):
        task = {"name": "worker", "replicas": self.pick(2, COUNTS), "template": self.template()}
        task |= self.some(minAvailable=COUNTS, maxRetry=COUNTS)
        if parts := self.some(totalPartitions=POSITIVE):
            task["partitionPolicy"] = {"partitionSize": self.pick(2, POSITIVE), **parts}
        spec = self.some(minAvailable=COUNTS, maxRetry=COUNTS, minSuccess=POSITIVE, ttlSecondsAfterFinished=COUNTS)
        spec |= self.some(runningEstimate=TEXTS)
        spec["policies"] = [{"event": "PodEvicted", "action": "RestartJob", **self.some(timeout=TEXTS)}]
        yield vcjobs.vcjob(task, name=name, queue=queue, priorityClassName=f"odd-{rank}", plugins={"svc": []}, **spec)

    def _workload(self, name, rank, queue):
        pod_set = {"name": "main", "count": self.pick(2, COUNTS), "template": self.template()}
        pod_set |= self.some(minCount=POSITIVE)
        if size := self.some(podSetSliceSize=INT32S):
            pod_set["topologyRequest"] = {"required": "rack", "podSetSliceRequiredTopology": "rack", **size}
        spec = {"podSets": [pod_set], **self.some(maximumExecutionTimeSeconds=POSITIVE)}
        priority = self.pick(9 if rank == "high" else 1, INT32S)
        notes = self.notes("pumice.dev/estimate", "pumice.dev/quota-claim")
        status = self.some(accumulatedPastExecutionTimeSeconds=INT32S)
        status["requeueState"] = self.some(count=COUNTS, requeueAt=TIMES)
        if reclaimable := self.some(count=COUNTS):
            status["reclaimablePods"] = [{"name": "main", **reclaimable}]
        if rank == "low":
            usage = {"cpu": self.pick("2", SIGNED_QUANTITIES)}
            given = {"name": "main", "count": self.pick(2, COUNTS), "flavors": {"cpu": "odd"}, "resourceUsage": usage}
            status["admission"] = {"clusterQueue": queue, "podSetAssignments": [given]}
            types = ("QuotaReserved", "Admitted", *self.pick((), (("Evicted",), ("Finished",))))
            status["conditions"] = list(map(self.condition, types))
        yield kueue.workload(name, priority=priority, queue=queue, spec=spec, annotations=notes) | {"status": status}

    def _batch_job(self, name, rank, queue):
        spec = self.some(completions=COUNTS, backoffLimit=COUNTS, activeDeadlineSeconds=SECONDS)
        labels = self.some(**{f"{K}max-exec-time-seconds": LABELS})
        notes = self.notes(f"{K}job-min-parallelism", "pumice.dev/estimate", "scheduling.volcano.sh/group-min-member")
        job = jobs.job(name, self.pick(2, COUNTS), queue=queue, labels=labels, annotations=notes, **spec)
        job["spec"]["template"] = self.template()
        job["spec"]["template"]["spec"]["priorityClassName"] = f"odd-{rank}"
        yield job

    def _deployment(self, name, rank, queue):
        template = self.template()
        template["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = queue
        template["spec"] |= {"priorityClassName": f"odd-{rank}", "restartPolicy": "Always"}
        template["spec"].pop("activeDeadlineSeconds", None)
        spec = {"replicas": self.pick(2, COUNTS), "selector": {"matchLabels": {"odd": "yes"}}, "template": template}
        kind = self._random.choice(("Deployment", "StatefulSet"))
        yield jobs.obj("apps/v1", kind, name, None, self.notes("scheduling.volcano.sh/group-min-member"), **spec)
