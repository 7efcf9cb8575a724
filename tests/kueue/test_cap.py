from tests.integrations.objects import V2, K, flavor, obj, queues, template


def member(name, pod_set):
    return obj("v1", "Pod", name, {f"{K}podset": pod_set}, {f"{K}workload": "w"}, **template()["spec"])


def test_no_more_pods_run_than_were_admitted(cluster):
    pod_sets = [{"name": name, "count": 1, "template": template()} for name in ("main", "submitter")]
    workload = obj(V2, "Workload", "w", queueName="team", podSets=pod_sets)
    assert cluster.node("n1").apply(flavor(), *queues(), workload, member("first", "main")).settle().running == {
        "first"
    }
    run = cluster.apply(member("copy", "main")).settle()
    assert run.running == {"first"} and "admitted for 1 pod(s) of pod set main" in run.reasons["copy"]
    run = cluster.apply(member("late", "submitter"), member("stray", "other")).settle()
    assert len(run.running) == 2 and "copy" not in run.running
    assert "copy" in cluster.delete("stray").delete("first").settle().running
