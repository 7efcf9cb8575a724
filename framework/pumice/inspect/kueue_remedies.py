"""Changes to Kueue's objects that might get a Workload admitted."""

import copy
from collections.abc import Iterator

from pumice.inspect.changes import Remedy, applying, manifest, patching
from pumice.inspect.shortage import Shortage
from pumice.manifests import kinds
from pumice.manifests.kinds import Object
from pumice.manifests.meta import key_of, spec_of
from pumice.model.queue import pair, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.resources import describe, quantity, total_of
from pumice.model.workload import Workload


class KueueCandidates:
    """Proposes changes to Kueue's objects for one Workload that waits for quota."""

    def __init__(self, shortage: Shortage, queue: QuotaQueue, workload: Workload) -> None:
        self.shortage = shortage
        self.job = shortage.job
        self.queue = queue
        self.workload = workload
        self.api = shortage.inspection.simulation.api
        self.spec = spec_of(self.api.get(kinds.CLUSTER_QUEUE, queue.name) or {})
        self.code = shortage.reason.code if shortage.reason else ""

    def remedies(self) -> Iterator[list[Remedy]]:
        for candidates in (self._settings(), self._missing_parts(), self._mismatches()):
            yield from ([remedy] for remedy in candidates)
        if self.shortage.keys:
            line = self.shortage.line()
            forms = [list(self._more_quota(times)) for times in sorted({1, line.place if line else 1})]
            yield from map(list, zip(*forms, strict=True))

    def _missing_parts(self) -> Iterator[Remedy]:
        if self.code != "Misconfigured":
            return
        named = dict.fromkeys(name for group in self.queue.policy.groups for name in group.flavors)
        if missing := [name for name in named if not self.api.get(kinds.RESOURCE_FLAVOR, name)]:
            flavors = (manifest(kinds.RESOURCE_FLAVOR, name) for name in missing)
            yield Remedy(f"Create the ResourceFlavor {', '.join(missing)}", [applying(*flavors)])
        if self.queue.policy.namespaces is not None and (labels := self.spec["namespaceSelector"].get("matchLabels")):
            text = ", ".join(f"{key}={value}" for key, value in labels.items())
            relabel = patching(kinds.NAMESPACE, self.job.namespace, {"metadata": {"labels": labels}})
            yield Remedy(f"Label namespace {self.job.namespace} with {text}", [relabel])

    def _mismatches(self) -> Iterator[Remedy]:
        if self.code != "NoMatchingFlavor":
            return
        queue, pod_sets = self.queue, self.workload.pod_sets
        covered = {name for group in queue.policy.groups for name in group.resources}
        asked = total_of({name: n * each.count for name, n in each.request.items()} for each in pod_sets)
        uncovered = {name: n for name, n in asked.items() if n and name not in covered and name != "pods"}
        if uncovered and (groups := copy.deepcopy(self.spec.get("resourceGroups"))):
            groups[0]["coveredResources"] += uncovered
            for flavor in groups[0]["flavors"]:
                flavor["resources"] += [
                    {"name": name, "nominalQuota": quantity(name, n)} for name, n in uncovered.items()
                ]
            edit = patching(kinds.CLUSTER_QUEUE, queue.name, {"spec": {"resourceGroups": groups}})
            yield Remedy(f"Give ClusterQueue {queue.name} a quota of {describe(uncovered)}", [edit])
        top = self.shortage.top
        if not (top and (pod := (spec_of(top).get("template") or {}).get("spec"))):
            return
        edits: dict[str, Object] = {}
        for taint in (taint for flavor in queue.flavors.values() for taint in flavor.taints):
            tolerations = [*pod.get("tolerations", ()), {"key": taint.key, "operator": "Exists"}]
            edits[f"Let its pods tolerate the taint {taint.key}"] = {"tolerations": tolerations}
        if text := ", ".join(f"{key}={value}" for key, value in pod.get("nodeSelector", {}).items()):
            edits[f"Remove the nodeSelector of its pods ({text})"] = {"nodeSelector": None}
        for text, spec in edits.items():
            yield Remedy(text, [patching(self.api.kind_of(top), key_of(top), {"spec": {"template": {"spec": spec}}})])

    def _settings(self) -> Iterator[Remedy]:
        queue, workload = self.queue, self.workload

        def setting(text: str, spec: Object) -> Remedy:
            return Remedy(
                f"Set {text} on ClusterQueue {queue.name}", [patching(kinds.CLUSTER_QUEUE, queue.name, {"spec": spec})]
            )

        if not spec_of(self.api.get(kinds.WORKLOAD, self.job.key) or {}).get("active", True):
            yield Remedy(
                "Set `active: true` on its Workload",
                [patching(kinds.WORKLOAD, self.job.key, {"spec": {"active": True}})],
            )
        if spec_of(self.api.get(kinds.LOCAL_QUEUE, workload.local_queue) or {}).get("stopPolicy", "None") != "None":
            resume = patching(kinds.LOCAL_QUEUE, workload.local_queue, {"spec": {"stopPolicy": "None"}})
            yield Remedy(f"Set `stopPolicy: None` on LocalQueue {workload.local_queue}", [resume])
        policy = queue.policy
        if policy.stop != "None":
            yield setting("`stopPolicy: None`", {"stopPolicy": "None"})
        if policy.namespaces is None:
            yield setting("`namespaceSelector: {}`", {"namespaceSelector": {}})
        if policy.strict:
            yield setting("`queueingStrategy: BestEffortFIFO`", {"queueingStrategy": "BestEffortFIFO"})
        if not self.shortage.keys:
            return
        if policy.within_cohort != "Any" and queue.parent:
            yield setting("`reclaimWithinCohort: Any`", {"preemption": {"reclaimWithinCohort": "Any"}})
        if policy.within_queue == "Never":
            yield setting(
                "`withinClusterQueue: LowerPriority`", {"preemption": {"withinClusterQueue": "LowerPriority"}}
            )

    def _more_quota(self, times: int) -> Iterator[Remedy]:
        """Raise a quota or a limit by enough for `times` such jobs, since the jobs ahead are served first."""
        shortage, queue = self.shortage, self.queue
        numbers = shortage.reason.numbers if shortage.reason else {}
        flavor, _ = unpair(shortage.keys[0])
        missing = {}
        for key in (key for key in shortage.keys if key.startswith(pair(flavor, ""))):
            held = queue.root.planned.get(key, 0) if f"{key} maximum" in numbers else 0
            there = numbers.get(f"{key} available", numbers.get(f"{key} maximum", 0) - held)
            missing[key] = shortage.wanted[key] * times - there
        edits = [(queue, "nominalQuota", {key: queue.deserved.get(key, 0) + n for key, n in missing.items()})]
        if isinstance(blocker := shortage.blocker, QuotaQueue) and blocker.parent:
            limits = blocker.borrowing_limit
            edits.append(
                (blocker, "borrowingLimit", {key: limits[key] + n for key, n in missing.items() if key in limits})
            )
        for lender, key, idle in shortage.kept_back()[:2]:
            edits.append((lender, "lendingLimit", {key: lender.lending_limit[key] + min(idle, missing.get(key, idle))}))
        for node, field, amounts in edits:
            kind = kinds.COHORT if node.kind == "Cohort" else kinds.CLUSTER_QUEUE
            groups = copy.deepcopy(spec_of(self.api.get(kind, node.name) or {}).get("resourceGroups") or [])
            for listed in (listed for group in groups for listed in group["flavors"]):
                for entry in listed["resources"]:
                    if (key := pair(listed["name"], entry["name"])) in amounts:
                        entry[field] = quantity(entry["name"], amounts[key])
            text = ", ".join(_in_flavor(key, amount) for key, amount in amounts.items())
            edit = patching(kind, node.name, {"spec": {"resourceGroups": groups}})
            yield Remedy(f"Raise `{field}` of {node.kind} {node.name} to {text}", [edit])


def _in_flavor(key: str, amount: int) -> str:
    flavor, resource = unpair(key)
    return f"{describe({resource: amount})} in flavor {flavor}"
