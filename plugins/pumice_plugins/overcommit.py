"""A limit on how much admitted work may wait for nodes."""

from msgspec import field

from pumice.api import ADMISSION, PERMIT, Arguments, Job, Permit, Reason, Session, hookimpl, quantity

_DEFAULT_FACTOR = 1.2


class Overcommit:
    """Admit jobs while what runs and what is admitted stays within a multiple of the cluster."""

    treats_alike = True

    class Args(Arguments):
        factor: float = field(name="overcommit-factor", default=_DEFAULT_FACTOR)
        """The multiple. As in Volcano, a value below 1 is replaced by the default."""

    def __init__(self, args: Args) -> None:
        self._factor = args.factor if args.factor >= 1 else _DEFAULT_FACTOR

    @hookimpl
    def job_enqueueable(self, session: Session, job: Job) -> Permit | Reason:
        root, nodes = session.root, session.nodes
        promised = session.promised(root)
        for resource, wanted in job.min_resources.items():
            limit = int(session.total.get(resource, 0) * self._factor)
            # A node that is overfull takes nothing away from the others.
            used = session.total.get(resource, 0) - int(
                nodes.free(resource).clip(0).sum(dtype=float, where=nodes.usable)
            )
            used += promised.get(resource, 0) + root.held.get(resource, 0)
            if used + wanted > limit:
                needs, has, takes = (quantity(resource, amount) for amount in (wanted, used, limit))
                message = f"it needs {needs} {resource}; the cluster has {has} in use or admitted, and takes {takes}"
                return Reason(
                    message,
                    "ClusterFull",
                    numbers={"requested": wanted, "used": used, "limit": limit},
                    queue=root.name,
                    resources=(resource,),
                    permanent=wanted > limit,
                    until=ADMISSION,
                )
        return PERMIT
