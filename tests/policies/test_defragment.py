from random import Random

import pytest
from pytest import param

from pumice.api import GPU
from pumice.manifests import kinds
from pumice.manifests.writes import Outcome
from pumice.testing import Cluster
from tests.plugin_api.objects import budget
from tests.policies.docs import example_class
from tests.simulator import builders
from tests.volcano import vcjobs

MOVABLE = {"pumice.dev/movable": "true"}
JUST_SAVED = MOVABLE | {"pumice.dev/checkpointed-at": "2019-12-31T23:59:00Z"}
PLUGINS = [["priority", "gang", "conformance", "pdb", "min-runtime"], ["predicates", "capacity", "nodeorder"]]
ACTIONS = ["enqueue", "allocate", "defragment", "reclaim", "preempt"]


def settle(cluster, hours=None, **options):
    action = ("defragment", {"budget": {GPU: hours}}) if hours is not None else "defragment"
    return cluster.settle(PLUGINS, actions=[action if name == "defragment" else name for name in ACTIONS], **options)


def fragmented(cluster, **young):
    """Two nodes of 8 GPUs, with 2 in use on each."""
    cluster.node("n1", gpu=8, labels={"name": "n1"}).node("n2", gpu=8)
    cluster.running("old", gpu=2, on="n2", age="1h", annotations=MOVABLE)
    return cluster.running("young", **{"gpu": 2, "on": "n1", "age": "10m", "annotations": MOVABLE} | young)


@pytest.mark.parametrize(
    ("young", "moved"),
    [
        param({}, "young", id="the job that loses least"),
        param({"age": "90m"}, "old", id="whichever that is"),
        param({"age": "9h", "annotations": JUST_SAVED}, "young", id="from its checkpoint"),
        param({"annotations": {}}, "old", id="not a pod that nobody would make again"),
        param({"annotations": MOVABLE | {"volcano.sh/preemptable": "false"}}, "old", id="not a shielded pod"),
        param({"priority": 10}, "old", id="not a higher priority"),
        param({"spec": {"nodeSelector": {"name": "n1"}}}, "old", id="not a job without another place"),
        param({"pods": 2, "gpu": 1}, "young", id="a gang as a whole"),
    ],
)
def test_who_moves(cluster, young, moved):
    run = settle(fragmented(cluster, **young).submit("big", gpu=8))
    assert (run.evicted, run.running, run.waiting) == ({moved}, {"old", "young", "big"}, set())
    assert run.nodes["old"].keys() == run.nodes["young"].keys() != run.nodes["big"].keys()


@pytest.mark.parametrize(
    ("big", "code"),
    [
        param({"gpu": 6}, None, id="it fits as things are"),
        param({"gpu": 7, "pods": 2}, "TooLittleIdle", id="too little is idle"),
        param({"gpu": 9}, "NoVictims", id="no node is large enough"),
        param({"gpu": 8, "pods": 1, "min_member": 2}, None, id="its gang is incomplete"),
        param({"gpu": 8, "queue": "small"}, None, id="its queue is full"),
        param({"gpu": 8, "spec": {"preemptionPolicy": "Never"}}, "NeverPreempts", id="it never preempts"),
    ],
)
def test_nobody_moves_if(cluster, big, code):
    run = settle(fragmented(cluster).queue("small", capability={"gpu": 4}).submit("big", **big))
    reason = cluster.cannot_evict("big").get("defragment")
    assert (run.evicted, reason and reason.code) == (set(), code)


def test_nobody_moves_unless_all_in_the_way_have_a_place(cluster):
    """Each job would fit into any gap, but the gaps that are left are one too few."""
    for name, small in (("n1", 2), ("n2", 0), ("n3", 0), ("n4", 0), ("n5", 0), ("n6", 0)):
        cluster.node(name, gpu=8)
        if small:
            cluster.running("a", gpu=2, on=name, annotations=MOVABLE).running("b", gpu=2, on=name, annotations=MOVABLE)
        else:
            cluster.running(f"fixed-{name}", gpu=6 if name == "n2" else 7, on=name)
    assert settle(cluster.submit("big", gpu=8)).evicted == set()
    assert "no other place" in cluster.cannot_evict("big")["defragment"].message

    run = cluster.delete("fixed-n6").running("less", gpu=6, on="n6").settle(wait="10s")
    assert (run.evicted, run.nodes["big"], run.waiting) == ({"a", "b"}, {"n1": 1}, set())


@pytest.mark.parametrize(("pods", "must_stay", "moved"), [(2, 1, "old"), (1, 0, "young")])
def test_a_disruption_budget_holds(cluster, pods, must_stay, moved):
    fragmented(cluster, pods=pods, min_member=1, gpu=1, labels={"app": "young"}).apply(budget("young", must_stay))
    settle(cluster)
    assert cluster.submit("big", gpu=8).settle().evicted == {moved}


def test_a_job_in_a_closed_queue_stays(cluster):
    fragmented(cluster.queue("closing"), queue="closing")
    settle(cluster)
    cluster.apply(vcjobs.command("CloseQueue", "closing", "Queue")).settle()
    assert cluster.submit("big", gpu=8).settle().evicted == {"old"}


def test_a_job_stays_if_a_limit_would_not_let_it_start_again(cluster):
    cluster.queue("team", annotations={"pumice.dev/max-running-jobs": "1"}).node("n3", gpu=1)
    fragmented(cluster, queue="team").running("teammate", queue="team", on="n3", gpu=1).submit("big", gpu=8)
    run = cluster.settle(["gang", "job-limits"], actions="enqueue, allocate, defragment")
    assert (run.evicted, run.waiting) == ({"old"}, set())


def test_a_moved_job_gets_its_licence_back(cluster):
    licensed = {"resources": {"example.com/matlab": 1}}
    fragmented(cluster, **licensed).running("fixed", on="n2", gpu=1)
    cluster.submit("big", gpu=8).submit("rival", age="1m", **licensed)
    plugins = ["gang", ("licences", {"pools": licensed["resources"]})]
    run = cluster.settle(plugins, actions="enqueue, allocate, defragment")
    assert (run.evicted, run.waiting) == ({"young"}, {"rival"})


def test_the_budget_is_for_an_hour(cluster):
    """Each move loses 2 GPUs for the 5 minutes of a restart, and the budget is 15 GPU-minutes."""
    for number in range(4):
        cluster.node(f"n{number}", gpu=8).running(f"small-{number}", gpu=2, on=f"n{number}", annotations=MOVABLE)
    cluster.running("new", gpu=1, on="n0")
    run = settle(cluster.submit("first", gpu=8).submit("second", gpu=8), hours=0.25)
    assert (len(run.evicted), run.waiting) == (1, {"second"})
    refusal = cluster.cannot_evict("second")["defragment"]
    assert refusal.code == "OverBudget"
    assert refusal.numbers == pytest.approx({"requested": 600, "limit": 300}, abs=30)

    saved = {"pumice.dev/checkpointed-at": "2020-01-01T00:59:00Z"}
    assert cluster.restart().settle(wait="58m").evicted == set()
    for name in {"small-1", "small-2", "small-3"} - run.evicted:
        group = cluster.get(name, "PodGroup")
        cluster.apply(group | {"metadata": group["metadata"] | {"annotations": MOVABLE | saved}})
    assert cluster.restart().settle(wait="1m").evicted == set()
    run = cluster.settle(wait="2m")
    assert (len(run.evicted), run.waiting) == (1, set())


@pytest.mark.parametrize("named", [{}, {"gpu": 1000}], ids=["by default", "with a misspelt resource"])
def test_days_of_work_are_beyond_the_budget(cluster, named):
    cluster.node("n1", gpu=8).node("n2", gpu=8)
    for node in ("n1", "n2"):
        cluster.running(f"on-{node}", gpu=1, on=node, age="48h", annotations=MOVABLE)
    actions = ["enqueue", "allocate", ("defragment", {"budget": named})]
    assert cluster.submit("big", gpu=8).settle(PLUGINS, actions=actions).evicted == set()
    assert cluster.cannot_evict("big")["defragment"].code == "OverBudget"


def slow_move(cluster, **young):
    """Stops at the moment when `young` is terminating, and its place on n2 is held."""
    settle(fragmented(cluster, spec={"terminationGracePeriodSeconds": 120}, **young))
    cluster.submit("big", gpu=8).simulation.settle(until=cluster.now + 5)
    assert "deletionTimestamp" in cluster.get("young-0", "Pod")["metadata"]


def test_no_newcomer_takes_the_place(cluster):
    slow_move(cluster)
    cluster.queue("owed", deserved={"gpu": 16}).submit(
        "newcomer", gpu=6, queue="owed", spec={"preemptionPolicy": "Never"}
    )
    cluster.simulation.settle(until=cluster.now + 5)
    assert "room is held for default/young, which is being moved" in cluster.job("newcomer").reason.message
    run = cluster.settle()
    assert (run.nodes["young"], run.nodes["big"], run.waiting) == ({"n2": 1}, {"n1": 1}, {"newcomer"})


def test_no_newcomer_takes_the_quota(cluster):
    slow_move(cluster.queue("team", capability={"gpu": 2}), queue="team")
    run = cluster.submit("newcomer", gpu=2, queue="team").settle()
    assert (run.nodes["young"], run.waiting) == ({"n2": 1}, {"newcomer"})


def test_the_place_outlasts_a_reload_of_the_conf(cluster):
    slow_move(cluster)
    run = cluster.submit("newcomer", gpu=6).settle(PLUGINS, actions="enqueue, allocate")
    assert (run.nodes["young"], run.waiting) == ({"n2": 1}, {"newcomer"})


def test_the_place_outlasts_a_restart(cluster):
    slow_move(cluster)
    run = cluster.restart().submit("newcomer", gpu=6).settle()
    assert (run.nodes["young"], run.nodes["big"], run.waiting) == ({"n2": 1}, {"n1": 1}, {"newcomer"})


def test_it_does_so_also_if_the_old_pod_has_gone_by_then(cluster):
    slow_move(cluster)
    cluster.simulation.settle(until=cluster.now + 130)
    cluster.restart().submit("newcomer", gpu=6).simulation.settle(until=cluster.now + 5)
    run = cluster.settle()
    assert (run.nodes["young"], run.waiting) == ({"n2": 1}, {"newcomer"})


def test_nobody_moves_if_the_pod_cannot_be_deleted(cluster):
    cluster.simulation.refuse = lambda write: Outcome(403, message="no") if write.verb == "delete" else None
    run = settle(fragmented(cluster).submit("big", gpu=8), wait="10m")
    assert (run.nodes["young"], run.nodes["old"]) == ({"n1": 1}, {"n2": 1})
    assert cluster.submit("newcomer", pods=2, gpu=6, priority=1).settle().waiting == {"big"}


def test_the_place_is_given_up_if_the_job_is_deleted(cluster):
    slow_move(cluster)
    run = cluster.delete("young").submit("newcomer", gpu=6).settle(wait="4m")
    assert (run.nodes["newcomer"], run.waiting) == ({"n2": 1}, set())


def test_a_job_whose_place_is_lost_takes_another(cluster):
    slow_move(cluster)
    run = cluster.node("n2", gpu=8, unschedulable=True).node("n3", gpu=2).settle()
    assert (run.nodes["young"], run.waiting) == ({"n3": 1}, set())


def batch_job(**spec):
    job = builders.job("small")
    return job | {"spec": job["spec"] | spec}


def volcano_job(action=None, **spec):
    policies = [{"event": "PodEvicted", "action": action}] if action else []
    task = vcjobs.task(replicas=2, cpu="500m")
    return vcjobs.vcjob(task, name="small", policies=policies, schedulerName="pumice", **spec)


IGNORES = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}


@pytest.mark.parametrize(
    ("small", "moves"),
    [
        param(builders.deployment("small", 1), True, id="a Deployment"),
        param(builders.deployment("small", 1, kind="StatefulSet"), True, id="a StatefulSet"),
        param(batch_job(), True, id="a batch Job"),
        param(batch_job(backoffLimit=0), False, id="a batch Job without a retry"),
        param(batch_job(backoffLimit=0, podFailurePolicy=IGNORES), True, id="a batch Job that ignores disruptions"),
        param(volcano_job(), True, id="a Volcano Job"),
        param(volcano_job("RestartJob"), True, id="a Volcano Job that restarts"),
        param(volcano_job("RestartJob", maxRetry=1), False, id="a Volcano Job whose restart would be its last"),
        param(volcano_job("AbortJob"), False, id="a Volcano Job that aborts"),
        param(builders.pod("small"), False, id="a bare pod"),
    ],
)
def test_only_what_its_controller_makes_again_moves(cluster, small, moves):
    settle(cluster.node("n1", cpu=4).apply(small))
    cluster.node("n2", cpu=4).running("fixed", cpu=3, on="n2").submit("big", cpu=4).submit("later", cpu=4)
    run = cluster.settle(wait="5m")
    assert (run.evicted, "big" in run.running) == ({"small"} if moves else set(), moves)
    assert set(run.nodes["small"]) == {"n2" if moves else "n1"}
    assert not [pod for pod in cluster.simulation.api.all(kinds.POD).values() if "deletionTimestamp" in pod["metadata"]]


@pytest.mark.parametrize(("retries", "lost"), [(1, {}), (2, {"small": 2})])
def test_a_batch_job_needs_a_retry_for_each_pod_that_moves(cluster, retries, lost):
    settle(cluster.node("n1", cpu=4).apply(batch_job(parallelism=2, completions=2, backoffLimit=retries)))
    cluster.node("n2", cpu=4).running("fixed", cpu=2, on="n2").submit("big", cpu=4)
    assert cluster.settle(wait="5m").lost == lost


def test_on_random_clusters_whoever_moves_runs_again_and_a_gang_has_started():
    moves = 0
    for seed in range(25):
        random = Random(seed)
        with Cluster() as cluster:
            nodes = [f"n{number}" for number in range(random.randint(3, 6))]
            free = dict.fromkeys(nodes, 8)
            for node in nodes:
                cluster.node(node, gpu=8)
            for number in range(2 * len(nodes)):
                gpu, on = random.choice([1, 1, 2, 4]), random.sample(nodes, random.choice([1, 1, 2]))
                if all(free[node] >= gpu for node in on):
                    free |= {node: free[node] - gpu for node in on}
                    size = {"pods": len(on), "min_member": random.randint(1, len(on)), "gpu": gpu}
                    cluster.running(f"small-{number}", on=on, age=random.randint(0, 900), annotations=MOVABLE, **size)
            for number in range(2):
                cluster.submit(f"big-{number}", gpu=random.choice([6, 8]), pods=random.randint(1, 2))
            run = cluster.settle(PLUGINS, actions="enqueue, allocate, defragment")
            claimants = {entry.claimant for name in run.evicted for entry in cluster.story(name) if entry.claimant}
            assert run.waiting.isdisjoint(run.evicted | claimants), seed
            assert not cluster.simulation.engine.cluster.move_holds, seed
            moves += len(run.evicted)
    assert moves > 20


def test_the_action_in_the_docs(cluster):
    fragmented(cluster, age="9h", labels={"scratch": "yes"}).submit("big", gpu=8)
    run = cluster.settle(PLUGINS, actions=["enqueue", "allocate", example_class("MoveScratch")])
    assert (run.evicted, run.waiting) == ({"young"}, set())
