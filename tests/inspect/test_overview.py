"""`queues`, `jobs`, `diff` and `check`."""

import json
import time

import pytest
from pytest import param

from pumice.manifests.meta import controller_reference
from pumice.testing import objects
from tests.integrations.objects import V2, flavor, job, obj, priority, queued, queues, template

FULL = "[{plugins: [{name: priority}, {name: gang}, {name: predicates}, {name: capacity, enableHierarchy: true}]}]"


@pytest.fixture
def both(cluster):
    """In each API, one queue borrows 2 CPUs from another, and a job waits."""
    cluster.node("n1", cpu=12).queue("a", deserved={"cpu": 2}, guarantee={"cpu": 1}, capability={"cpu": 4})
    cluster.queue("b", deserved={"cpu": 4}).submit("wide", pods=6, min_member=1, queue="a")
    cluster.apply(flavor(), *queues("one", 2, cohortName="pool"), *queues("two", 2, cohortName="pool"))
    cluster.apply(job("loan", 4, queue="one"), job("late", 1, queue="one")).settle()
    return cluster


def test_queues_shows_both_trees_with_loans(shell, both):
    saved = shell.save(both)
    root, pool = shell.json("queues", "-f", saved)["queues"]
    a, one = root["children"][0], pool["children"][0]
    assert a["resources"] == [
        {"resource": "cpu", "flavor": "", "used": 4000, "guarantee": 1000, "share": 2000, "limit": 4000}
        | {"borrowed": 2000, "borrowed_from": {"b": 2000}}
    ]
    assert one["resources"][0]["borrowed_from"] == {"two": 2000}
    assert (a["waiting"], pool["waiting"]) == (["default/wide"], ["default/late"])
    assert f"a cpu {'█' * 8}{'▓' * 8} 4 1 2 4 borrows 2 from b; 1 waiting: wide" in shell.text(
        "queues", "a", "-f", saved
    )
    assert "did you mean 'pool'" in shell.text("queues", "pol", "-f", saved, status=2)


def test_watch_prints_only_changes(shell, monkeypatch):
    def edit(seconds):
        if not edits:
            raise KeyboardInterrupt
        shell.file(*edits.pop(0), name="live.yaml")

    idle, busy = [flavor(), *queues()], [flavor(), *queues(), job("huge", 9)]
    edits = [idle, ["{"], busy]
    monkeypatch.setattr(time, "sleep", edit)
    result = shell.run("queues", "--watch", "-f", shell.file(*idle, name="live.yaml"))
    assert (result.stdout.count("QUEUE"), result.stdout.count("1 waiting"), result.stderr.count("live.yaml")) == (
        2,
        1,
        1,
    )


def test_jobs(shell, both):
    saved = shell.save(both)
    assert list(shell.json("jobs", "-f", saved, "--waiting")["jobs"]) == ["default/late", "default/wide"]
    assert list(shell.json("jobs", "-f", saved, "-q", "a")["jobs"]) == ["default/wide"]
    assert "default job/loan one Running 4 0" in shell.text("jobs", "-f", saved)
    assert "No such jobs in namespace other" in shell.text("jobs", "-f", saved, "-n", "other")


def test_users_text_stays_text(shell):
    file = shell.file(
        flavor(), *queues(), job("train", annotations={"kueue.x-k8s.io/job-min-parallelism": "[red]\x1b[2J"})
    )
    output = shell.run("jobs", "-f", file).output
    assert "[red]" in output and "\x1b" not in output


@pytest.mark.parametrize(
    ("change", "effects"),
    [
        param([objects.queue("b", {}, deserved={"cpu": 5})], {}, id="nothing"),
        param([objects.queue("a", {}, deserved={"cpu": 2}, capability={"cpu": 6})], {"wide": "starts"}, id="a limit"),
        param(queues("one", 2), {"loan": "evicted", "late": "starts"}, id="leaving the cohort"),
        param([job("huge", 9, queue="two")], {"huge": "waits"}, id="a job"),
        param([objects.deletion(job("loan"))], {"loan": "stops", "late": "starts"}, id="a deletion"),
    ],
)
def test_diff(shell, both, change, effects):
    answer = shell.json("diff", "--snapshot", shell.save(both), "-f", shell.file(*change), status=int(bool(effects)))
    assert {key.removeprefix("default/"): each["effect"] for key, each in answer["jobs"].items()} == effects


def test_diff_of_a_conf_and_of_a_node_pool(shell, cluster):
    old = f"{{actions: 'enqueue, allocate', tiers: {FULL}}}"
    cluster.node("n1", cpu=4).queue("a", deserved={"cpu": 2}).queue("b", deserved={"cpu": 2})
    cluster.running("hog", pods=4, min_member=1, queue="a").submit("owed", pods=2, queue="b").settle(conf=old)
    base = "diff", "--snapshot", shell.save(cluster), "--current-conf", shell.file(old)
    text = shell.text(*base, "--scheduler-conf", shell.file(old.replace("allocate", "allocate, reclaim")), status=1)
    assert "- PodGroup default/hog a loses 2 pods 4 → 2 reclaimed for default/owed" in text
    text = shell.text(*base, "-f", shell.file(objects.node("n2", {"cpu": 2}, {})), status=1)
    assert "+ PodGroup default/owed b starts 0 → 2" in text and "hog" not in text
    assert "nothing to try" in shell.text(*base, status=2)


def queue(name, **spec):
    return objects.queue(name, {}, **spec)


@pytest.mark.parametrize(
    ("manifests", "found"),
    [
        param([queue("a", deserved={"cpu": 8}), flavor(), *queues(cpu=0)], [], id="nothing"),
        param([queue("a")], [("warning", "NoDeserved")]),
        param(
            [queue("a", deserved={"cpu": 9}, guarantee={"cpu": 9})],
            [("error", "BeyondCluster"), ("warning", "BeyondCluster")],
        ),
        param(
            [queue("a", deserved={"cpu": 2}), queue("b", parent="a", deserved={"cpu": 3})],
            [("warning", "BeyondParent")],
        ),
        param([queue("a", deserved={"cpu": 4}, capability={"cpu": 2})], [("warning", "BeyondOwnLimit")]),
        param([queue("a", deserved={"cpu": 4}, weight=3)], [("warning", "NoEffect")]),
        param([flavor(), *queues(), job("huge", 5)], [("error", "NeverFits")]),
        param([flavor(), *queues(cpu=9)], [("warning", "BeyondCluster")]),
        param([*queues()], [("error", "InactiveQueue")]),
        param([obj(V2, "LocalQueue", "lost", clusterQueue="none")], [("error", "InactiveQueue")]),
        param([flavor(), *queues(namespaceSelector=None)], [("error", "NoNamespaces")]),
        param([flavor(), *queues("x", cohortName="c"), *queues("y", cohortName="c")], [("warning", "NoReclaim")] * 2),
    ],
)
def test_check_of_queues(shell, manifests, found):
    file = shell.file(objects.node("n1", {"cpu": 8, "memory": "1Ti"}, {}), *manifests)
    answer = shell.json("check", "-f", file, status=int(any(severity == "error" for severity, _ in found)))
    assert [(each["severity"], each["code"]) for each in answer["findings"]] == found


def test_check_finds_a_gang_that_can_never_fit(shell, cluster):
    cluster.node("n1", cpu=4).running("busy", pods=4).submit("patient", pods=4).submit("huge", pods=5).settle()
    assert [each["subject"] for each in shell.json("check", "-f", shell.save(cluster), status=1)["findings"]] == [
        "PodGroup default/huge"
    ]


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        (FULL.replace("enableHierarchy: true", "enableOverused: false"), "did you mean 'enabledOverused'"),
        (FULL.replace("capacity, enableHierarchy: true", "drf"), "reclaim evicts nothing"),
        (FULL.replace("priority", "proportion"), "keep one"),
        (FULL.replace("{name: gang}, ", ""), "without the plugin gang"),
    ],
)
def test_check_of_a_conf_needs_no_cluster(shell, conf, message):
    arguments = "check", "--scheduler-conf", shell.file(f"{{actions: 'enqueue, allocate, reclaim', tiers: {conf}}}")
    assert message in shell.text(*arguments) and "only the conf is checked" in shell.text(
        *arguments, "--strict", status=1
    )


def test_a_saved_job_set_gives_way_although_its_pods_belong_to_its_jobs(shell, cluster):
    replica = {"name": "work", "replicas": 1, "template": {"spec": {"parallelism": 4, "template": template()}}}
    made = obj("jobset.x-k8s.io/v1alpha2", "JobSet", "set", queued(), suspend=True, replicatedJobs=[replica])
    cluster.node("n1").apply(flavor(), *queues(), priority("high", 100), made).settle()
    saved = json.loads(json.dumps(list(cluster.simulation.api.objects())))
    parent = next(each for each in saved if each["kind"] == "JobSet")
    child = obj("batch/v1", "Job", "set-work-0", **parent["spec"]["replicatedJobs"][0]["template"]["spec"])
    child["metadata"] |= {"uid": "child", "namespace": "default", "ownerReferences": [controller_reference(parent)]}
    for pod in (each for each in saved if each["kind"] == "Pod"):
        pod["metadata"]["ownerReferences"] = [controller_reference(child)]
    files = shell.file(*saved, child), shell.file(job("urgent", 4, rank="high"))
    answer = shell.json("diff", "--snapshot", files[0], "-f", files[1], status=1)
    after = {key: (each["after"]["running"], each["after"]["pending"]) for key, each in answer["jobs"].items()}
    assert after == {"default/set": (0, 4), "default/urgent": (4, 0)}
