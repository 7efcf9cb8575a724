"""JobSet."""

from collections.abc import Mapping, Sequence

from pumice.api.job_kinds import JobKind, Kind, Object, PodSet, field_at, parallel_pods
from pumice_plugins.job_kinds.fields import replicas_of, role_label, status_at

_EXCLUSIVE, _BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector"


class JobSet(JobKind):
    """A JobSet, with one pod set for each of its replicated Jobs."""

    kind = Kind("jobset.x-k8s.io", "JobSet", "jobsets", ("v1alpha2",))
    counts_field = "replicatedJobsStatus"
    """The field of the status that counts the Jobs."""

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        in_order = field_at(job, ("spec", "startupPolicy", "startupPolicyOrder")) == "InOrder"
        return [
            PodSet(
                part["name"].lower(),
                ("spec", "replicatedJobs", index, "template", "spec", "template"),
                replicas_of(part) * parallel_pods(part["template"]["spec"]),
                starts_later=bool(part.get("dependsOn") or (in_order and index)),
                leaders=replicas_of(part) if self._follows_leaders(job, part) else None,
            )
            for index, part in enumerate(job["spec"]["replicatedJobs"])
        ]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return role_label(pod, "jobset.sigs.k8s.io/replicatedjob-name")

    def is_active(self, job: Object) -> bool:
        return any(self._jobs(job, "active").values())

    def is_ready(self, job: Object) -> bool:
        there = sum(self._jobs(job, "ready").values()) + sum(self._jobs(job, "succeeded").values())
        return there >= sum(map(replicas_of, job["spec"]["replicatedJobs"]))

    def reclaimable(self, job: Object) -> Mapping[str, int]:
        done = self._jobs(job, "succeeded")
        return {
            part["name"].lower(): done.get(part["name"], 0) * parallel_pods(part["template"]["spec"])
            for part in job["spec"]["replicatedJobs"]
        }

    @staticmethod
    def _follows_leaders(job: Object, part: Object) -> bool:
        """Whether JobSet's webhook refuses the other pods of each Job until its first pod has a node."""
        places = job, part["template"], field_at(part, ("template", "spec", "template"))
        keys = {key for place in places for key in field_at(place, ("metadata", "annotations")) or ()}
        return _EXCLUSIVE in keys and _BY_NODE_SELECTOR not in keys

    def _jobs(self, job: Object, state: str) -> dict[str, int]:
        """For each replicated Job, how many of its Jobs the status counts in this state."""
        return {part["name"]: part.get(state) or 0 for part in status_at(job, self.counts_field) or ()}
