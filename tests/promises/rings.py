"""Scenarios that are prone to eviction rings: jobs that take room from each other for ever, unless a loop guard acts.

All the work comes early, comes back when it is evicted, and never ends. So the input stands still, and nothing else
can end a ring. The pattern is the same for both APIs. In each queue a large job outranks a small one, but runs only by
borrowing. The other queue reclaims for its small job; its large job preempts that one, and so borrows in turn.
"""

from random import Random

from pumice.testing import objects
from tests.promises import kueue_side
from tests.promises.scenario import Scenario, Step

_RING_OF_WORKLOADS = {"a": (2, 5, 8), "b": (4, 5, 6)}
"""The CPUs of the Workloads of two ClusterQueues with a quota of 10 each, from the lowest priority up."""


def _in_steps(random, setup, jobs):
    random.shuffle(jobs)
    cut = random.randint(1, len(jobs))
    return [Step(setup, 1), *(Step([obj for job in part for obj in job], 100) for part in (jobs[:cut], jobs[cut:]))]


def of_pods(random: Random) -> Scenario:
    """The shares add up to the cluster, but most jobs fit only on its one large node."""
    queues, share = ["a", "b", "c"][: random.choice([2, 2, 3])], random.randint(3, 5)
    large = share + random.randint(1, 2)
    setup = [objects.priority_class(rank) for rank in range(3)]
    setup += [objects.queue(name, deserved={"cpu": share}) for name in queues]
    setup.append(objects.node("large", {"cpu": large}))
    setup += [objects.node(f"small-{n}", {"cpu": 2}) for n in range((share * len(queues) - large + 1) // 2)]
    jobs = []
    for name in queues:
        smaller = sorted(random.randint(2, share) for _ in range(random.randint(1, 2)))
        sizes = [*smaller, random.randint(share + 1, large)]
        jobs += [service(random, f"{name}{rank}", name, cpus, rank) for rank, cpus in enumerate(sizes)]
    return Scenario(evicting_conf(random), _in_steps(random, setup, jobs))


def of_resources(random: Random) -> Scenario:
    """Each queue is within its share of the resource that it lacks, and above it in one that another queue lacks.

    Every job needs most of one resource and a little of the next, so it shuts out the job that needs all of that.
    """
    names = ["cpu", "gpu", "example.com/link"]
    setup = [objects.priority_class(0), objects.node("n1", dict.fromkeys(names, 8))]
    jobs = []
    for number, (own, following) in enumerate(zip(names, [*names[1:], names[0]], strict=True)):
        most, little = random.randint(7, 8), random.randint(2, 3)
        setup.append(objects.queue(f"q{number}", deserved={own: 8, following: random.randint(0, 1)}))
        jobs.append(service(random, f"job-{number}", f"q{number}", {own: most, following: little}, 0))
    return Scenario(evicting_conf(random), _in_steps(random, setup, jobs))


def evicting_conf(random):
    """Whole gangs may be reclaimed and preempted, and nobody waits long enough for a reservation."""
    evicting = random.choice(["gangreclaim, gangpreempt", "gangpreempt, gangreclaim"])
    return {
        "actions": f"enqueue, allocate, {evicting}",
        "configurations": [{"name": "allocate", "arguments": {"gatherAfter": "24h"}}],
        "tiers": [{"plugins": [{"name": name} for name in ("priority", "gang", "predicates", "capacity")]}],
    }


def service(random, name, queue, request, priority, replicas=1):
    """A gang whose Deployment replaces every evicted pod. `request` is each pod's, or just its CPUs."""
    grace = random.choice([0, 5])
    pod = objects.pod(
        name,
        request if isinstance(request, dict) else {"cpu": request},
        schedulerName="pumice",
        terminationGracePeriodSeconds=grace,
    )
    template = {"metadata": {"labels": {"app": name}, "annotations": {objects.GROUP_NAME: name}}, "spec": pod["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    priority_class = objects.priority_class(priority)["metadata"]["name"]
    group = objects.pod_group(name, minMember=replicas, queue=queue, priorityClassName=priority_class)
    return [group, objects.manifest("apps/v1", "Deployment", name, spec=spec)]


def of_workloads(random: Random) -> Scenario:
    """Few sizes make a ring of Workloads, so these stay near some that do, at a random scale."""
    scale = random.randint(1, 10)
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    setup = [objects.manifest(kueue_side.API, "ResourceFlavor", "plain")]
    jobs = []
    for name, sizes in _RING_OF_WORKLOADS.items():
        setup += kueue_side.cluster_queue(name, 10 * scale, "all", preemption)
        for rank, size in enumerate(sizes):
            cpus = size * scale + random.choice([0, 0, 0, -1, random.randint(-scale, scale)])
            make = kueue_side.job if random.random() < 0.2 else kueue_side.workload
            template = {"spec": objects.pod("any", {"cpu": cpus}, restartPolicy="Never")["spec"]}
            jobs.append([make(f"{name}{rank}", rank, name, template=template)])
    setup += kueue_side.priority_classes()
    if random.random() < 0.3:
        setup += kueue_side.cluster_queue("c", random.randint(0, scale), "all", preemption)
        jobs.append([kueue_side.workload("c0", random.randint(0, 2), "c", random.randint(1, 2 * scale))])
    return Scenario(kueue_side.conf(random, chance_of_fair_sharing=0.5), _in_steps(random, setup, jobs))
