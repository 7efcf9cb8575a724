"""Extreme values that a real API server accepts stop no other work. A logged traceback would fail the test too."""

from e2e.kube import eventually
from e2e.kubelet import SHUTDOWN
from e2e.objects import gang, node, pod, pod_group, priority_class, queue, vcjob
from tests.kueue import objects as kueue

INT32 = 2**31 - 1
NOTES = {"pumice.dev/estimate": "NaN", "volcano.sh/task-priority": "9" * 5000, "pumice.dev/claim": "[" * 5000}


def test_ordinary_work_goes_on_beside_them(kube, plane, pumice):
    version = {"apiVersion": kube.resource("clusterqueues").api_version}
    kube.apply(node("n1", gpu=4), priority_class("high", 100), queue("odd", weight=65535, capability={"cpu": "1e30"}))
    kube.apply(*(each | version for each in (kueue.flavor(), *kueue.queue("a", 2))))
    kube.apply(pod("stuck", gpu=4, annotations={SHUTDOWN: "3"}, terminationGracePeriodSeconds=10**12))
    pumice("--controllers=volcano,kueue")
    eventually(lambda: kube.bound() == {"stuck": "n1"})

    kube.apply(
        pod("huge", cpu="1e30", memory="7Ei"),
        pod("tiny", cpu="1n", memory="1n", annotations=NOTES, activeDeadlineSeconds=INT32),
        pod_group("endless", INT32, queue="odd", minResources={"cpu": "1e30"}),
        pod("endless-0", "endless"),
        vcjob("billions", {"worker": INT32}, ttlSecondsAfterFinished=INT32),
        kueue.workload("a-billions", "1e30", priority=INT32, count=INT32) | version,
        *gang("urgent", 1, priority_class="high", gpu=4),
    )
    deleted = eventually(lambda: kube.get("pods", "stuck")["metadata"]["deletionGracePeriodSeconds"])
    assert deleted == 24 * 3600

    kube.apply(vcjob("plain", {"worker": 2}), kueue.workload("a-plain") | version)
    eventually(lambda: kube.bound().keys() == {"tiny", "urgent-0", "plain-worker-0", "plain-worker-1"})
    eventually(lambda: kube.get("workloads", "a-plain")["status"]["admission"])
    eventually(lambda: "over the limit" in kube.get("jobs.batch.volcano.sh", "billions")["status"]["state"]["message"])
    eventually(lambda: kube.events("Invalid", "huge"))
    assert not kube.events("InternalError")
    assert "2147483647" in plane.run("pumice", "explain", "endless").stdout.replace(",", "")
