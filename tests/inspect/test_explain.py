import json
import threading

import pytest
from pytest import param

from tests.integrations.objects import K, flavor, job, priority, queues
from tests.scheduling.test_broken_gangs import gang, nodes, strand
from tests.simulator import builders

ESTIMATE = "pumice.dev/estimate"


def changes(answer):
    return {each["change"]: each["evicts"] for each in answer["suggestions"]}


@pytest.fixture
def capped(cluster):
    """`second` fits its own queue, but not the parent, in which `first` holds 3 of 4 CPUs."""
    cluster.node("n1").queue("dept", capability={"cpu": 4}).queue("a", parent="dept").queue("b", parent="dept")
    cluster.submit("first", pods=3, queue="a", annotations={ESTIMATE: "1h"}).settle(wait="10m")
    cluster.submit("second", pods=2, queue="b").submit("third", pods=2, queue="b").settle()
    return cluster


def test_it_names_the_short_ancestor_its_holders_the_line_and_the_start(shell, capped):
    answer = shell.json("explain", "third", "-f", shell.save(capped))
    assert [(each["queue"], each["amounts"]["used"], each["wanted"]) for each in answer["quotas"] if each["short"]] == [
        ("dept", 3000, 2000)
    ]
    assert answer["holders"] == [
        {"job": "default/first", "queue": "a", "flavor": "", "resource": "cpu", "amount": 3000}
    ]
    assert (answer["line"]["place"], answer["line"]["ahead"]) == (2, ["default/second"])
    assert answer["starts_in_seconds"] == pytest.approx(3000, abs=10)


def test_only_suggestions_that_work_are_given(shell, capped):
    saved = shell.save(capped)
    assert "Raise `capability` of queue dept to 5 cpu" in changes(shell.json("explain", "second", "-f", saved))
    third = shell.json("explain", "third", "-f", saved)
    assert "Raise `capability` of queue dept to 5 cpu" not in changes(third), "second would take that"
    assert third["tried"] > len(third["suggestions"])


def test_trials_give_the_same_where_forking_is_unsafe(shell, capped, monkeypatch):
    saved = shell.save(capped)
    forked = shell.json("explain", "second", "-f", saved)
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert shell.json("explain", "second", "-f", saved) == forked


def test_it_counts_nodes_by_filter_and_says_how_much_of_the_gang_fits(shell, cluster):
    cluster.node("open", cpu=2).node("fenced", cpu=8, taints=[{"key": "fence", "effect": "NoSchedule"}])
    cluster.submit("wide", pods=4).settle()
    answer = shell.json("explain", "podgroup/wide", "-f", shell.save(cluster))
    assert (answer["gang"], answer["cause"]["permanent"]) == ({"needed": 4, "fit": 2}, True)
    assert sorted(answer["ruled_out"].values()) == [1, 1] and "Insufficient cpu" in answer["ruled_out"]
    assert changes(answer).keys() == {
        "Let its pods tolerate the taint fence",
        "Lower its minimum from 4 to 2 pods",
        "Add 1 node like open",
    }


def test_it_says_why_a_job_may_not_evict(shell, cluster):
    cluster.node("n1", cpu=4).queue("a", deserved={"cpu": 2}).queue("b", deserved={"cpu": 4})
    cluster.running("theirs", pods=2, queue="a").running("boss", pods=2, queue="b", priority=100)
    cluster.submit("mine", queue="b", priority=10).settle()
    text = shell.text("explain", "mine", "-f", shell.save(cluster))
    assert "queue a is within its share, with 2 of 2 cpu" in text
    assert "its priority is 10, and the lowest that runs in its queue is 100 (default/boss)" in text
    assert "Give it a priority above 100 (starts 1 pod, evicts 2 pods of default/boss, and loses " in text


@pytest.mark.parametrize("saved", [False, True], ids=["from manifests", "from a cluster's conditions"])
def test_it_says_who_evicted_a_workload(shell, cluster, saved):
    first, second = [flavor(), *queues(), priority("high", 100), job("low", 4)], [job("urgent", 2, rank="high")]
    cluster.node("n1").apply(*first).settle()
    cluster.apply(*second).settle()
    files = ["-f", shell.save(cluster)] if saved else ["-f", shell.file(*first), "-f", shell.file(*second)]
    answer = shell.json("explain", "job/low", *files)
    why = "Preempted to accommodate a workload due to prioritization in the ClusterQueue, for default/urgent"
    assert [(each["claimant"], each["reason"]) for each in answer["evictions"]] == [("default/urgent", why)]
    assert answer["cause"]["message"] == (
        "it needs 4 cpu of flavor plain, and ClusterQueue team has 2 left for it, and no cohort to borrow from"
    )
    assert changes(answer)["Raise `nominalQuota` of ClusterQueue team to 6 cpu in flavor plain"] == {}


def test_an_event_tells_of_a_pod_that_is_gone(shell, cluster):
    cluster.node("n1", cpu=1).running("boss").submit("low").submit("low-2").settle()
    about = {"kind": "Pod", "namespace": "default", "name": "low-2-x7k2p", "uid": "gone"}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": about}
    saved = shell.save(cluster, event | {"reason": "Evict", "message": "preempted by default/boss (priority 9)"})
    assert shell.json("explain", "low-2", "-f", saved)["evictions"][0]["claimant"] == "default/boss"
    assert not shell.json("explain", "low", "-f", saved, "--no-suggestions")["evictions"]


@pytest.mark.parametrize(
    ("spec", "change"),
    [
        param({"stopPolicy": "Hold"}, "Set `stopPolicy: None` on ClusterQueue team"),
        param({"namespaceSelector": None}, "Set `namespaceSelector: {}` on ClusterQueue team"),
        param({"queueingStrategy": "StrictFIFO"}, "Set `queueingStrategy: BestEffortFIFO` on ClusterQueue team"),
    ],
)
def test_it_finds_the_setting_in_the_way(shell, spec, change):
    file = shell.file(flavor(), *queues(**spec), job("huge", 9), job("small"))
    assert change in changes(shell.json("explain", "small", "-f", file))


def test_the_numbers_are_those_of_now_not_of_when_the_job_was_refused(shell):
    steps = [flavor(), *queues(), job("first", 2), job("wide", 3)], [job("small", 1)]
    answer = shell.json("explain", "wide", *(word for step in steps for word in ("-f", shell.file(*step))))
    assert "has 1 left for it" in answer["cause"]["message"]


def test_it_names_the_borrowing_limit(shell):
    limited = queues("team", 2, cohortName="pool")
    limited[0]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = 1
    file = shell.file(flavor(), *limited, *queues("rich", 9, cohortName="pool"), job("first", 2), job("next", 2))
    assert "ClusterQueue team has 1 left for it under its borrowingLimit" in shell.text("explain", "next", "-f", file)


def test_overhead_is_named_where_a_queue_is_short(shell, cluster):
    cluster.node("n1").queue("capped", capability={"cpu": 1}).submit("heavy", queue="capped").settle()
    saved = json.loads(json.dumps(list(cluster.simulation.api.objects())))
    pod = next(each for each in saved if each["kind"] == "Pod")
    pod["spec"] |= {"overhead": {"cpu": "500m"}, "nodeName": None}
    pod["status"] = {}
    assert "(with an overhead of 500m cpu)" in shell.text("explain", "heavy", "-f", shell.file(*saved))


def test_the_smallest_change_that_works_is_given(shell, cluster):
    cluster.node("n1", cpu=2).running("boss", priority=100).running("peer", priority=10)
    cluster.submit("mine", priority=10).settle()
    found = changes(shell.json("explain", "mine", "-f", shell.save(cluster)))
    assert found["Give it a priority above 10"] == {"default/peer": 1}


def test_a_mistyped_queue(shell):
    answer = shell.json("explain", "train", "-f", shell.file(flavor(), *queues(), job("train", queue="taem")))
    assert "taem" in answer["cause"]["message"] and "Submit it to LocalQueue team" in changes(answer)


def test_a_job_that_a_controller_holds_back(shell):
    file = shell.file(flavor(), *queues(), job("train", labels={f"{K}priority-class": "none"}))
    assert "WorkloadPriorityClass 'none' does not exist" in shell.text("explain", "train", "-f", file)


def test_a_job_that_only_lacks_a_scheduler(shell, cluster):
    cluster.node("n1").submit("new", pods=2)
    assert "Pumice would now start 2 of its pods" in shell.text("explain", "new", "-f", shell.save(cluster))


@pytest.mark.parametrize(
    "name", ["second", "pg/second", "podgroups.scheduling.volcano.sh/second", "default/second", "po/second-1"]
)
def test_names_as_kubectl_takes_them(shell, capped, name):
    assert shell.json("explain", name, "-f", shell.save(capped), "--no-suggestions")["job"] == "default/second"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["secnod"], "did you mean podgroup/second?"),
        (["second", "-n", "other"], "not in namespace other; choose with -n: default"),
        (["deploymnet/second"], "did you mean 'deployment'?"),
        (["\x1b[2J"], r"no job '\x1b[2J'"),
    ],
)
def test_an_unknown_job(shell, capped, arguments, message):
    assert message in shell.text("explain", *arguments, "-f", shell.save(capped), status=2)


def test_without_a_cluster_there_is_one_line(shell):
    (line,) = shell.run("explain", "train", status=2).output.splitlines()
    assert "no-kubeconfig" in line


@pytest.mark.parametrize(
    ("objects", "change"),
    [
        param([*queues()], "Create the ResourceFlavor plain"),
        param([flavor(), *queues(namespaceSelector={"matchLabels": {"a": "b"}})], "Label namespace default with a=b"),
        param(
            [flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}]), *queues()],
            "Let its pods tolerate the taint spot",
        ),
        param([flavor(nodeLabels={"zone": "west"}), *queues()], "Remove the nodeSelector of its pods (zone=east)"),
    ],
)
def test_it_finds_what_keeps_a_workload_from_any_quota(shell, objects, change):
    file = shell.file(*objects, job("train", pod={"nodeSelector": {"zone": "east"}}))
    assert change in changes(shell.json("explain", "job", "train", "-f", file))


def test_a_resource_that_the_queue_does_not_cover(shell):
    train = job("train", 2)
    train["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 4}
    answer = shell.json("explain", "train", "-f", shell.file(flavor(), *queues(), train))
    assert "Give ClusterQueue team a quota of 8 nvidia.com/gpu" in changes(answer)


def test_under_fair_sharing_borrowing_alone_forbids_no_eviction(shell):
    pooled = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    tree = [each for name, cpu in (("pool", 4), ("a", 0), ("b", 0)) for each in queues(name, cpu, **pooled)]
    conf = "actions: enqueue\nconfigurations: [{name: enqueue, arguments: {fairSharing: true}}]\n"
    conf = shell.file(conf + "tiers: [{plugins: [{name: capacity}]}]")
    first, second = shell.file(flavor(), *tree, job("old", 2, queue="a")), shell.file(job("new", 3, queue="b"))
    answer = shell.json("explain", "new", "-f", first, "-f", second, "--scheduler-conf", conf)
    assert "what fair sharing lets it take from a is not enough" in answer["cannot_evict"]["reclaim"]["message"]


@pytest.mark.parametrize("timed", [False, True], ids=["without run times", "with run times"])
def test_it_shows_the_history_of_a_simulated_job(shell, timed):
    low, urgent = job("low", 4), job("urgent", 2, rank="high")
    if timed:
        low["metadata"]["annotations"] = {ESTIMATE: "1h"}
        urgent["metadata"]["annotations"] = {"pumice.dev/arrival": "10m"}
    files = ["-f", shell.file(flavor(), *queues(), priority("high", 100), low), "-f", shell.file(urgent)]
    history = shell.json("explain", "low", *files, "--no-suggestions")["history"]
    admitted, *_, evicted, refused = history
    assert (admitted["event"], evicted["claimant"], refused["code"]) == (
        "admitted",
        "default/urgent",
        "WaitingForQuota",
    )
    assert (admitted["seconds_ago"] - evicted["seconds_ago"] == 601) if timed else admitted["seconds_ago"] is None
    text = shell.text("explain", "low", *files, "--no-suggestions")
    assert "evicted: Preempted to accommodate a workload" in text and ("ago admitted" in text) == timed


def test_a_saved_cluster_has_no_history(shell, capped):
    assert shell.json("explain", "second", "-f", shell.save(capped), "--no-suggestions")["history"] == []


def test_a_flavor_that_does_not_match_is_named_whatever_it_is_called(shell):
    cluster_queue, local_queue = queues()
    (listed,) = flavors = cluster_queue["spec"]["resourceGroups"][0]["flavors"]
    flavors.append(listed | {"name": "spare-quota"})
    tainted = flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}]) | {"metadata": {"name": "spare-quota"}}
    file = shell.file(flavor(), tainted, cluster_queue, local_queue, job("first", 4), job("next"))
    message = shell.json("explain", "next", "-f", file, "--no-suggestions")["cause"]["message"]
    assert message.endswith("to borrow from; untolerated taint spot=:NoSchedule in flavor spare-quota")


def test_a_protected_victim_goes_by_the_name_that_the_user_wrote(shell):
    low = job("low", 4)
    low["spec"]["template"].setdefault("metadata", {})["annotations"] = {"volcano.sh/preemptable": "false"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": "9"}}}
    first, second = shell.file(node, flavor(), *queues(), priority("high", 9), low), shell.file(job("new", rank="high"))
    for command in (["explain", "new", "--no-suggestions"], ["jobs"]):
        assert "; default/low is protected" in shell.text(*command, "-f", first, "-f", second)


def test_a_deadline_tells_when_the_next_job_starts(shell):
    first, second = (builders.pod(name, cpu=4, activeDeadlineSeconds=3600) for name in ("first", "second"))
    answer = shell.json("explain", "second", "-f", shell.file(builders.node(), first, second))
    assert (answer["state"], answer["starts_in_seconds"]) == ("Waiting", 3600)


def test_it_names_a_lost_node_and_says_when_the_gang_lets_go(shell):
    train = builders.timed(gang("train"), run_time="9h")
    first = shell.file(builders.node("n1", cpu=8), builders.node("n2", cpu=8), train)
    lost = shell.file(builders.timed(builders.node("n1"), "1m") | {"$patch": "delete"})
    later = shell.file(builders.timed(builders.node("n3", cpu=1), "4m"))
    text = shell.text("explain", "train", "-f", first, "-f", lost, "-f", later, "--no-suggestions")
    assert "Node n1 is gone." in text and "It has 1 of the 2 pods of its minimum. Unless it heals within 5m59s" in text
    hour = shell.file(builders.timed(builders.node("n3", cpu=1), "1h"))
    broken = shell.json("explain", "train", "-f", first, "-f", lost, "-f", hour, "--no-suggestions")["broken"]
    assert broken["lets_go_in_seconds"] is None and "no waiting job could use its room" in broken["stays_because"]


def test_it_names_an_unreachable_node_after_the_lost_pod_has_gone(shell):
    first = shell.file(builders.node("n1", cpu=8), builders.node("n2", cpu=8), gang("train"))
    down = builders.node("n1", cpu=8)
    down["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    answer = shell.json("explain", "train", "-f", first, "-f", shell.file(down), "--no-suggestions")
    assert answer["lost_nodes"] == [{"node": "n1", "problem": "is unreachable", "stuck_pods": []}]


def test_it_names_a_pod_that_is_stuck_on_an_unreachable_node(shell, cluster):
    nodes(cluster, "n1", "n2").apply(gang("job")).settle()
    stuck = strand(cluster, "n1")
    nodes(cluster, "n3").settle()
    answer = shell.json("explain", "job", "-f", shell.save(cluster))
    assert answer["lost_nodes"] == [{"node": "n1", "problem": "is unreachable", "stuck_pods": [stuck["name"]]}]
    assert (answer["broken"]["lets_go_in_seconds"], answer["imminent"]) == (pytest.approx(600, abs=2), "")
