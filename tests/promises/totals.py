"""Recomputes every total that the model caches from the tasks and Workloads themselves."""

from collections import Counter

from pumice.model.promises import promised_to
from pumice.model.task import CLAIMED, LEAVING, PENDING, SUCCEEDED


def audit(simulation):
    """From now on, compare after every cycle."""
    simulation.on_step.append(lambda step: step.records and compare(simulation.engine.cluster))


def compare(cluster):
    _nodes(cluster)
    _jobs(cluster)
    _queues(cluster)
    _ledger(cluster.ledger)


def _sum(parts):
    total = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _same(what, cached, *parts):
    cached, fresh = ({key: n for key, n in amounts.items() if n} for amounts in (cached, _sum(parts)))
    assert cached == fresh, f"{what}: the model has {cached}, but the sum is {fresh}"


def _nodes(cluster):
    table = cluster.nodes
    for node in table.by_name.values():
        tasks = [task for task in cluster.tasks.values() if task.node is node]
        assert set(node.tasks_on_node) == set(tasks), node
        assert table.usable[node.row] == node.exists, node
        wanted = {
            "allocatable": [node.allocatable],
            "free": [node.allocatable, *({r: -n for r, n in _room(t).items()} for t in tasks if t.state.stays)],
            "leaving": [_room(task) for task in tasks if task.state is LEAVING],
            "claimed": [_room(task) for task in tasks if task.state is CLAIMED],
            "foreign": [_room(task) for task in tasks if task.state.stays and task.state.present and task.job is None],
        }
        for name, parts in wanted.items():
            _same(f"{name} of {node}", {r: cells[node.row] for r, cells in getattr(table, name).cells.items()}, *parts)
    _same("the total", table.total, *(node.allocatable for node in table.existing()))
    assert table.leaving_count == sum(task.state is LEAVING and bool(task.node) for task in cluster.tasks.values())
    assert all(cluster.tasks[uid].state is LEAVING for uid in cluster.evictions)


def _room(task):
    return {**task.request, "pods": 1}


def _jobs(cluster):
    for job in (*cluster.jobs.values(), *cluster.ledger.jobs.values()):
        tasks = [task for task in cluster.tasks.values() if task.job is job]
        placed = [task for task in tasks if task.state.stays]
        members = placed + [task for task in tasks if task.state is SUCCEEDED]
        assert set(job.tasks.values()) == set(tasks), job
        assert set(job.pending) == {task for task in tasks if task.state is PENDING}, job
        assert (job.seated, job.members) == (len(placed), len(members)), job
        assert job.claim or not any(task.state is CLAIMED for task in tasks), job
        _same(f"allocated of {job}", job.allocated, *(task.request for task in placed))
        parts = Counter(task.role for task in members) + Counter(task.subgroup for task in members if task.subgroup)
        _same(f"members of {job}", job.members_by, parts)


def _queues(cluster):
    placed = {}
    for job in cluster.jobs.values():
        if job.seated:
            placed.setdefault((job.queue, job.priority), set()).add(job)
    assert {key: set(jobs) for key, jobs in cluster.seated_jobs.items()} == placed
    outside = (job.allocated for job in cluster.ledger.jobs.values() if not job.named_queue)
    foreign = (t.request for t in cluster.tasks.values() if t.state.stays and t.state.present and t.job is None)
    _same("outside the queues", cluster.outside_queues, *outside, *foreign)
    for queue in cluster.queues.values():
        jobs = [job for job in cluster.jobs.values() if queue in job.queue.path]
        named = [job for job in cluster.ledger.jobs.values() if job.named_queue and queue in job.named_queue.path]
        tasks = [task for job in (*jobs, *named) for task in job.tasks.values()]
        assert set(queue.all_jobs()) == {job for job in jobs if job.queue is queue}, queue
        assert queue.path == (queue, *(queue.parent.path if queue.parent else ())), queue
        staying = [task for task in tasks if task.state.stays]
        charges, paid = _charges(staying), _charges(task for task in staying if task.state.present)
        _same(f"allocated of {queue}", queue.allocated, *(task.request for task in staying), *charges.values())
        _same(f"requested of {queue}", queue.requested, *(task.request for task in tasks if task.state.wanted))
        shielded = (task for task in tasks if task.state.stays and not (task.preemptable and task.job.preemptable))
        _same(f"shielded of {queue}", queue.shielded, *(task.request for task in shielded))
        claimed = (task.request for task in tasks if task.state is CLAIMED)
        _same(f"claimed of {queue}", queue.claimed, *claimed, *(charges[key] for key in charges.keys() - paid))
        _same(f"held of {queue}", queue.held)
        total = cluster.nodes.total
        possible = (job for job in jobs if not any(0 < total.get(r, 0) < n for r, n in job.min_resources.items()))
        _same(f"promised of {queue}", cluster.promises.promised(queue), *map(promised_to, possible))
        beyond = ({r: max(0, n - job.min_resources.get(r, 0)) for r, n in job.allocated.items()} for job in jobs)
        _same(f"elastic of {queue}", cluster.promises.elastic(queue), *beyond)


def _charges(tasks):
    return {(task.job.volcano_queue, d.name): {d.charge: 1} for task in tasks for d in task.devices if d.charge}


def _ledger(ledger):
    workloads = [job.workload for job in ledger.jobs.values() if job.workload.live]
    reserved = [each.reservation for each in workloads if each.reservation]
    planned = [each.reservation or each.claim for each in workloads if not (each.reservation and each.leaving)]
    for node in (*ledger.queues.values(), *ledger.cohorts.values()):
        for name, holdings in (("present", reserved), ("planned", planned)):
            own = (held.usage for held in holdings if held and held.queue is node)
            below = (_beyond(getattr(child, name), child.kept) for child in node.children)
            _same(f"{name} of {node}", getattr(node, name), *own, *below)
        _same(f"subtree of {node}", node.subtree, node.deserved, *(_beyond(c.subtree, c.kept) for c in node.children))
        _same(f"allocated of {node}", node.allocated, *(h.usage for h in planned if h and node in h.queue.path))
        _same(f"reserved of {node}", node.tally.reserved, *(held.usage for held in reserved if held.queue is node))
        assert node.tally.reserving == sum(held.queue is node for held in reserved), node


def _beyond(amounts, kept):
    return {key: max(0, amount - kept.get(key, 0)) for key, amount in amounts.items()}
