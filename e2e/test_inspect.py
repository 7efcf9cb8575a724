"""The commands that look at a cluster, while no scheduler of ours runs in it."""

import json

import yaml

from e2e.controlplane import PUMICE
from e2e.kube import eventually
from e2e.objects import gang, node, pod, queue, vcjob

CONF = """
actions: "enqueue, allocate"
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: capacity}]}]
"""


def test_the_commands_answer_and_change_nothing(kube, plane, tmp_path):
    def ask(*arguments, status=0):
        done = plane.run("pumice", *arguments, "-o", "json", check=False)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def versions():
        return [each["metadata"]["resourceVersion"] for kind in ("podgroups", "queues") for each in kube.list(kind)]

    running = gang("first", 3, "team", nodeName="n1")
    running[1]["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    where = {"name": "volcano-scheduler-configmap", "namespace": "volcano-system"}
    kube.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "volcano-system"}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": where, "data": {"volcano-scheduler.conf": CONF}},
        node("n1"),
        queue("team", capability={"cpu": "4"}),
        *running,
        *gang("second", 2, "team"),
    )
    eventually(lambda: kube.get("pods", "first-2")["status"]["phase"] == "Running")
    before = versions()

    answer = ask("explain", "podgroup/second")
    assert answer["conf"] == "configmap/volcano-system/volcano-scheduler-configmap"
    assert [(each["job"], each["amount"]) for each in answer["holders"]] == [("default/first", 3000)]
    assert answer["suggestions"][0]["change"] == "Raise `capability` of queue team to 5 cpu"
    assert ask("queues", "team")["queues"][0]["waiting"] == ["default/second"]
    assert ask("check")["findings"] == []

    (change := tmp_path / "change.yaml").write_text(yaml.safe_dump(queue("team", capability={"cpu": "5"})))
    effects = ask("diff", "-f", change, status=1)["jobs"]
    assert {key: each["effect"] for key, each in effects.items()} == {"default/second": "starts"}

    (saved := tmp_path / "snapshot.yaml").write_text(plane.run("pumice", "snapshot").stdout)
    assert "hunter2" not in saved.read_text()
    assert ask("jobs", "-f", saved)["jobs"] == ask("jobs", "-A")["jobs"]
    assert versions() == before and not kube.bound("second")


def test_a_drain_is_tried_on_a_copy_of_the_cluster(kube, plane, pumice):
    scheduler = pumice("--controllers=volcano")
    kube.apply(node("n1", cpu=1), node("n2", cpu=1), vcjob("train", {"worker": 2}))
    eventually(lambda: kube.get("jobs.batch.volcano.sh", "train")["status"]["running"] == 2)
    kube.apply(pod("small"))
    eventually(lambda: kube.get("pods", "small")["status"]["conditions"])
    scheduler.end()
    before = kube.bound()

    def drain():
        done = plane.run("pumice", "diff", "--drain", "n1", "-o", "json", check=False)
        assert done.returncode == 1, done.stderr
        return json.loads(done.stdout)

    jobs = drain()["jobs"]
    effects = {key: each["effect"] for key, each in jobs.items()}
    assert effects == {"default/train": "drained", "default/small": "starts"}
    cost = jobs["default/train"]["cost"]
    assert (cost["drained"], cost["stopped"], cost["breaks_gang"]) == (1, 2, True)

    budget = {"minAvailable": 2, "selector": {"matchLabels": {"volcano.sh/job-name": "train"}}}
    kube.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "both"}, "spec": budget})
    answer = drain()
    (blocked,) = answer["drain"]["blocked"]
    assert (blocked["node"], blocked["budgets"], answer["jobs"]) == ("n1", ["default/both"], {})
    assert kube.bound() == before and not kube.get("nodes", "n1")["spec"].get("unschedulable")


def test_a_node_is_given_no_room_that_it_does_not_report(kube, plane):
    silent = node("n1")
    for amounts in (silent["status"].get("capacity", {}), silent["status"]["allocatable"]):
        amounts.pop("pods", None)
    kube.apply(silent, *gang("train", 1))
    assert "Too many pods" in plane.run("pumice", "explain", "train", "--no-suggestions").stdout


def test_watch_prints_the_queues_again_when_they_change(kube, plane):
    kube.apply(node("n1"), queue("team", capability={"cpu": "4"}))
    watch = plane.spawn("watch", [*PUMICE, "queues", "team", "--watch", f"--kubeconfig={plane.kubeconfig}"])
    try:
        eventually(lambda: "QUEUE" in watch.log())
        kube.apply(*gang("wide", 5, "team"))
        eventually(lambda: "1 waiting: wide" in watch.log())
    finally:
        watch.end()


def test_a_missing_permission_is_one_line(kube, plane):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "visitor"}}
    kube.apply(account)
    token = plane.run("kubectl", "create", "token", "visitor").stdout.strip()
    done = plane.run("pumice", "jobs", "--kubeconfig", plane.write_kubeconfig({"token": token}), check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "no permission to read deployments.apps" in line

    plane.run("kubectl", "create", "clusterrole", "lister", "--verb=get,list", "--resource=*.*")
    plane.run(
        "kubectl", "create", "clusterrolebinding", "lister", "--clusterrole=lister", "--serviceaccount=default:visitor"
    )
    done = plane.run("pumice", "queues", "-w", "--kubeconfig", plane.write_kubeconfig({"token": token}), check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "QUEUE" in done.stdout and "cannot watch" in line
