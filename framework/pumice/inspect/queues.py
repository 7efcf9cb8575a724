"""Volcano's and Kueue's queues as one tree: what each uses, is owed, borrows and has waiting."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from pumice.inspect.inspection import Inspection
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.resources import CPU, MEMORY, Resources


class Amounts(Struct):
    """One resource of one queue. CPU is in thousandths."""

    resource: str
    used: int
    flavor: str = ""
    guarantee: int | None = None
    share: int | None = None
    limit: int | None = None
    borrowed: int = 0
    borrowed_from: dict[str, int] = field(default_factory=dict)
    """The queues whose unused share covers it, the nearest first."""


class QueueView(Struct):
    """One queue of the tree, as `pumice queues` shows it."""

    name: str
    kind: str
    problem: str
    """ "" if it admits jobs."""
    resources: list[Amounts]
    running: list[str]
    """Keys of jobs, in it and below it. One that runs in part is in both lists."""
    waiting: list[str]
    children: list["QueueView"]


def roots(inspection: Inspection) -> list[Queue]:
    view = inspection.view
    every: Iterable[Queue] = (*view.queues.values(), *view.cohorts, *view.cluster_queues.values())
    return [
        queue for queue in every if not queue.parent and queue.name and (queue.exists or queue.children or queue.jobs)
    ]


def amounts_of(inspection: Inspection, queue: Queue, keys: Iterable[str], used: Resources) -> list[Amounts]:
    share, guarantee, limit = inspection.view.share(queue), queue.guarantee, queue.capability
    if isinstance(queue, QuotaQueue):
        guarantee = queue.kept
        limit = (
            {key: share.get(key, 0) + extra for key, extra in queue.borrowing_limit.items()} if queue.parent else share
        )
    return [
        Amounts(resource, used.get(key, 0), flavor, guarantee.get(key) or None, share.get(key), limit.get(key))
        for key in keys
        for flavor, resource in [unpair(key)]
    ]


def queue_tree(inspection: Inspection) -> list[QueueView]:
    """The trees of queues. Usage is read before the scheduler runs, and shares after, since it computes them."""
    tops = roots(inspection)
    used = {queue: dict(queue.allocated) for top in tops for queue in top.walk()}
    running: dict[Queue, list[str]] = {queue: [] for queue in used}
    waiting: dict[Queue, list[str]] = {queue: [] for queue in used}
    for key, jobs in inspection.model_jobs.items():
        job = inspection.jobs[key]
        for queue in (queue for queue in jobs[0].queue.path if queue in used):
            if job.running or job.state == "Admitted":
                running[queue].append(key)
            if job.state in ("Waiting", "Partial"):
                waiting[queue].append(key)
    inspection.decided()
    shares = {queue: inspection.view.share(queue) for queue in used}
    loans = {queue: loan for top in tops for queue, loan in _loans(top, used, shares).items()}

    def view(queue: Queue, shown: set[str]) -> QueueView:
        named = {*queue.deserved, *queue.guarantee, *queue.capability}
        keys = sorted(
            (key for key in shown if key in named or used[queue].get(key) or shares[queue].get(key)), key=_rank
        )
        resources = amounts_of(inspection, queue, keys, used[queue])
        for key, amounts in zip(keys, resources, strict=True):
            if amounts.share is not None and queue.parent:
                amounts.borrowed = max(0, amounts.used - amounts.share)
            amounts.borrowed_from = loans.get(queue, {}).get(key, {})
        children = [view(child, shown) for child in queue.children if child in used]
        return QueueView(queue.name, queue.kind, _problem(queue), resources, running[queue], waiting[queue], children)

    views = [view(top, _worth_showing(top, used)) for top in tops]
    # The two queues that every cluster has are noise to someone who uses only Kueue.
    unused = len(views) > 1 and not (views[0].running or views[0].waiting or len(views[0].children) > 1)
    return views[1:] if unused else views


def _worth_showing(top: Queue, used: Mapping[Queue, Resources]) -> set[str]:
    queues = [queue for queue in top.walk() if queue in used]
    named = {key for queue in queues for key in (*queue.deserved, *queue.guarantee, *queue.capability)}
    return named | {key for queue in queues for key, amount in used[queue].items() if amount} or {CPU}


def _rank(key: str) -> tuple[str, int, str]:
    flavor, resource = unpair(key)
    return flavor, {CPU: 0, MEMORY: 1}.get(resource, 2), resource


def _problem(queue: Queue) -> str:
    if isinstance(queue, QuotaQueue) and queue.inactive:
        return queue.inactive.message
    if not queue.exists and queue.kind != "Cohort":
        return "does not exist"
    return queue.problem or ("" if queue.open or isinstance(queue, QuotaQueue) else "closed")


def _loans(
    top: Queue, used: Mapping[Queue, Resources], shares: Mapping[Queue, Resources]
) -> dict[Queue, dict[str, dict[str, int]]]:
    """Who lends to whom: for each borrower and resource, the amount by lender.

    The engine does not track that. Each leaf's excess is matched with unused shares, in the smallest subtree first.
    """
    loans: dict[Queue, dict[str, dict[str, int]]] = {}
    queues = [queue for queue in top.walk() if queue in used]
    for key in sorted({key for queue in queues for key in used[queue]}):
        balance: dict[Queue, int] = {}
        for queue in queues:
            if queue.children:
                balance[queue] = queue.deserved.get(key, 0) if queue.kind == "Cohort" else 0
            elif key in shares[queue]:
                lendable = queue.lending_limit.get(key) if isinstance(queue, QuotaQueue) else None
                spare = shares[queue][key] - used[queue].get(key, 0)
                balance[queue] = spare if lendable is None else min(spare, lendable)
        for subtree in reversed(queues):
            members = [queue for queue in subtree.walk() if balance.get(queue)] if subtree.children else []
            lenders = sorted((queue for queue in members if balance[queue] > 0), key=balance.__getitem__)
            for borrower in members:
                while balance[borrower] < 0 and lenders:
                    amount = min(-balance[borrower], balance[lender := lenders[-1]])
                    loans.setdefault(borrower, {}).setdefault(key, {})[lender.name] = amount
                    balance[borrower] += amount
                    balance[lender] -= amount
                    if not balance[lender]:
                        lenders.pop()
    return loans
