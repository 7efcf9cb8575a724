"""The `resourcequota` plugin."""

from collections import Counter
from collections.abc import Mapping

from pumice.api import (
    ADMISSION,
    PERMIT,
    InputError,
    Job,
    Kind,
    Object,
    Permit,
    Reason,
    Session,
    hookimpl,
    kinds,
    parse_resources,
    quantity,
)


class ResourceQuota:
    """Admit a job only if its namespace's ResourceQuotas leave room for its `minResources`."""

    watches = (kinds.RESOURCE_QUOTA, kinds.POD_GROUP)

    def __init__(self) -> None:
        self.treats_alike = True
        self._quotas: dict[str, list[Object]] | None = None
        """By namespace."""
        self._promised: dict[str, Counter[str]] | None = None
        """By namespace: what admitted jobs need and the quotas do not show yet. It lasts for one cycle."""

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, new: Object | None) -> None:
        if kind is kinds.RESOURCE_QUOTA:
            self._quotas = None
        if kind is kinds.RESOURCE_QUOTA or (kind is kinds.POD_GROUP and not new and self._quotas):
            session.wake(ADMISSION)

    @hookimpl
    def session_open(self, session: Session) -> None:
        # Jobs that are equivalent to the scheduler may differ in what only a quota counts.
        self.treats_alike = not self._quotas_by_namespace(session)

    @hookimpl
    def session_close(self) -> None:
        self._promised = None

    @hookimpl
    def job_enqueueable(self, session: Session, job: Job) -> Permit | Reason:
        for quota in self._quotas_by_namespace(session).get(job.namespace, ()):
            status, name = quota.get("status") or {}, quota["metadata"]["name"]
            try:
                hard = _amounts(status.get("hard") or (quota.get("spec") or {}).get("hard"))
                used = _amounts(status.get("used")) + self._promises(session).get(job.namespace, Counter())
            except InputError as error:
                return Reason(f"ResourceQuota {name}: {error}", "ResourceQuota", until=ADMISSION)
            for key, wanted in _minimum(session, job).items():
                if key in hard and used[key] + wanted > hard[key]:
                    numbers = {"requested": wanted, "used": used[key], "hard": hard[key]}
                    asked, taken, limit = (quantity(key, amount) for amount in numbers.values())
                    message = f"ResourceQuota {name} allows {limit} {key}, of which {taken} is used; it needs {asked}"
                    return Reason(message, "ResourceQuota", numbers=numbers, until=ADMISSION)
        return PERMIT

    @hookimpl
    def job_enqueued(self, session: Session, job: Job) -> None:
        if self._promised is not None:
            self._promised.setdefault(job.namespace, Counter()).update(_minimum(session, job))

    def _quotas_by_namespace(self, session: Session) -> dict[str, list[Object]]:
        if self._quotas is None:
            self._quotas = {}
            for _, quota in sorted(session.objects(kinds.RESOURCE_QUOTA).items()):
                self._quotas.setdefault(quota["metadata"]["namespace"], []).append(quota)
        return self._quotas

    def _promises(self, session: Session) -> dict[str, Counter[str]]:
        """By namespace, the `minResources` of admitted jobs that the quotas' status does not count yet.

        A quota's status counts pods once they are created. Where nothing keeps the status, as in the simulator, jobs
        that have pods are counted here too.
        """
        if self._promised is None:
            self._promised = {}
            counts_pods = {
                namespace: any("used" in (quota.get("status") or ()) for quota in quotas)
                for namespace, quotas in self._quotas_by_namespace(session).items()
            }
            for job in session.jobs.values():
                if job.admitted and job.namespace in counts_pods:
                    awaits_pods = not job.was_whole and len(job.tasks) < job.min_member
                    if awaits_pods or (not counts_pods[job.namespace] and (job.seated or job.pending)):
                        self.job_enqueued(session, job)
        return self._promised


def _minimum(session: Session, job: Job) -> Mapping[str, int]:
    """The job's `minResources` as its PodGroup spells them, with keys such as `limits.cpu` that only a quota knows."""
    group = session.objects(kinds.POD_GROUP).get(job.key) or {}
    return {} if job.problem else _amounts((group.get("spec") or {}).get("minResources"))


def _amounts(quantities: Mapping[str, object] | None) -> Counter[str]:
    return Counter(parse_resources(quantities))
