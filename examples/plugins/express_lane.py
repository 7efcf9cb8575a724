"""A custom action."""

from pumice.api import Arguments, Session


class ExpressLane:
    """Start small jobs before `allocate` serves the rest. Filters, quotas and gangs hold as ever."""

    treats_alike = True  # so that, of equal waiting jobs, only the first is tried

    class Args(Arguments):
        max_pods: int = 1

    def __init__(self, args: Args) -> None:
        self.max_pods = args.max_pods

    def run(self, session: Session) -> None:
        for job in session.waiting():
            if len(job.tasks) <= self.max_pods:
                with session.statement() as statement:  # rolls back unless it is committed
                    statement.place_job(job, list(job.pending))
                    statement.commit(job)
