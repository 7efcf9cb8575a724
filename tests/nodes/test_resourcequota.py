import pytest
from pytest import param

from pumice.testing import objects


def quota(hard, used=None, name="default/quota"):
    status = {"hard": hard, "used": used} if used else None
    return objects.manifest("v1", "ResourceQuota", name, spec={"hard": hard}, status=status)


def group(name, minimum):
    return objects.pod_group(name, minMember=1, queue="default", minResources=minimum)


@pytest.mark.parametrize(
    ("limit", "minimum", "admitted"),
    [
        param(quota({"cpu": "4"}, {"cpu": "1"}), {"cpu": "3"}, True, id="it just fits"),
        param(quota({"cpu": "4"}, {"cpu": "1500m"}), {"cpu": "3"}, False, id="too much is used"),
        param(quota({"limits.cpu": "1"}, {"limits.cpu": "500m"}), {"limits.cpu": "500m"}, True, id="half cores"),
        param(quota({"limits.cpu": "1"}), {"cpu": "1", "limits.cpu": "2"}, False, id="limits"),
        param(quota({"memory": "1Gi"}, {"memory": "2Gi"}), {"cpu": "3"}, True, id="another resource is over"),
        param(quota({"cpu": "1"}, name="other/quota"), {"cpu": "3"}, True, id="another namespace"),
    ],
)
def test_admission(cluster, limit, minimum, admitted):
    cluster.node("n").apply(objects.manifest("v1", "Namespace", "other"), limit, group("job", minimum))
    assert ("job" in cluster.settle(["resourcequota"]).admitted) == admitted


def test_an_admitted_job_counts_before_its_pods_exist(cluster):
    cluster.node("n").apply(quota({"cpu": "4"}, {"cpu": "0"}), group("a", {"cpu": "3"}), group("b", {"cpu": "3"}))
    run = cluster.settle(["resourcequota"])
    assert (run.admitted, run.reasons["b"]) == (
        {"a"},
        "ResourceQuota quota allows 4 cpu, of which 3 is used; it needs 3",
    )
    assert cluster.restart().settle().admitted == {"a"}
    assert cluster.delete("a").settle().admitted == {"b"}


def test_a_raised_quota_admits_the_job(cluster):
    cluster.node("n").apply(quota({"cpu": "1"}), group("job", {"cpu": "3"}))
    assert not cluster.settle(["resourcequota"]).admitted
    assert cluster.apply(quota({"cpu": "3"})).settle().admitted == {"job"}


def test_jobs_that_differ_only_in_their_limits_are_told_apart(cluster):
    jobs = [group(name, {"cpu": "1", "limits.cpu": limit}) for name, limit in (("a", "9"), ("b", "2"))]
    assert cluster.node("n").apply(quota({"limits.cpu": "4"}), *jobs).settle(["resourcequota"]).admitted == {"b"}
