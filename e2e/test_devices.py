"""Resource claims, with the real claim controller. No driver runs: the tests publish the slices."""

from e2e.kube import eventually
from e2e.objects import node, pod, priority_class
from e2e.proxy import after
from tests.devices.objects import DRIVER, ask, claim, device_class, held, pool, template, using


def devices(kube):
    return held(kube.list("resourceclaims"))


def test_claims_are_allocated_and_a_victims_device_is_handed_on(kube, pumice):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"mode": "fast"}}}]
    kube.apply(node("n1"), device_class(config=config), pool("n1", "l4", "a100", "l4"), priority_class("high", 100))
    kube.apply(template("a100", [ask("h100"), ask("a100")], config=config), claim("team", ask("l4", count=2)))
    kube.apply(pod("low", **using("a100")), pod("one", **using(shared=["team"])), pod("two", **using(shared=["team"])))
    pumice()
    eventually(lambda: len(kube.bound()) == 3)
    shared = {"one": ["n1/d0", "n1/d2"], "two": ["n1/d0", "n1/d2"]}
    assert devices(kube) == shared | {"low": ["n1/d1"]}
    kube.apply(pod("urgent", priorityClassName="high", **using("a100")))
    eventually(lambda: kube.bound().keys() == {"one", "two", "urgent"})
    assert devices(kube) == shared | {"urgent": ["n1/d1"]}


def test_killed_between_allocation_and_bind(kube, pumice, proxy):
    kube.apply(node("n1"), node("n2"), device_class(), pool("n1", "l4"), pool("n2", "l4"), template("any"))
    kube.apply(pod("kept", **using("any")), pod("stranded", **using("any")))
    proxy.rule = after(0, lambda request: request.is_bind)
    first = pumice(kubeconfig=proxy.kubeconfig)
    eventually(lambda: len(devices(kube)) == 2)
    first.end()
    before = devices(kube)
    assert not kube.bound()

    # One pod can no longer use its node, so its device has to go to another.
    lost = before["stranded"][0].partition("/")[0]
    kube.patch("nodes", lost, {"spec": {"taints": [{"key": "special", "effect": "NoSchedule"}]}})
    kube.apply(pod("heir", tolerations=[{"key": "special", "operator": "Exists"}], **using("any")))
    pumice()
    eventually(lambda: kube.bound().keys() == {"kept", "heir"}, timeout=30)
    assert devices(kube) == {"kept": before["kept"], "heir": before["stranded"]}


def test_a_node_is_locked_for_one_pod_at_a_time(kube, pumice):
    kube.apply(node("n1"))
    kube.patch(
        "nodes", "n1", {"metadata": {"annotations": {"volcano.sh/node-vgpu-register": "G0,10,900,T4,true,hami-core:"}}}
    )
    kube.patch(
        "nodes",
        "n1",
        {"status": {"allocatable": {"volcano.sh/vgpu-number": "10", "volcano.sh/vgpu-memory": "900"}}},
        subresource="status",
    )
    container = {"name": "main", "image": "pause", "resources": {"limits": {"volcano.sh/vgpu-memory": "100"}}}
    kube.apply(pod("one", containers=[container]), pod("two", containers=[container]))
    plugin = "{name: deviceshare, arguments: {deviceshare.VGPUEnable: true, deviceshare.NodeLockEnable: true}}"
    pumice(conf=f"actions: enqueue, allocate\ntiers: [{{plugins: [{plugin}]}}]")
    for count in (1, 2):
        eventually(lambda count=count: len(kube.bound()) >= count)
        assert "hamivgpu" in kube.get("nodes", "n1")["metadata"]["annotations"]
        assert len(kube.bound()) == count
        kube.patch("nodes", "n1", {"metadata": {"annotations": {"hamivgpu": None}}})
