from pumice.manifests.kinds import POD
from pumice.manifests.store import Store
from pumice.manifests.writes import difference


def pod(version, uid="1"):
    return {"metadata": {"name": "p", "namespace": "ns", "uid": uid, "resourceVersion": str(version)}}


def listed(*objects):
    store = Store()
    store.listed(POD, "v1", objects, 10)
    return store


def test_a_late_answer_does_not_bring_a_deleted_object_back():
    store = listed()
    store.changed(POD, pod(11))
    store.deleted(POD, pod(12))
    store.written(POD, pod(11))
    assert store.get(POD, "ns/p") is None


def test_a_lagging_watch_does_not_undo_an_answer():
    store = listed(pod(5))
    store.written(POD, pod(20, uid="2"))
    store.changed(POD, pod(11))
    store.deleted(POD, pod(12))
    store.listed(POD, "v1", [], 15)
    assert store.get(POD, "ns/p") == pod(20, uid="2")


def test_a_relist_drops_what_went_meanwhile():
    store = listed(pod(5))
    store.take_changes()
    store.listed(POD, "v1", [], 30)
    assert (store.all(POD), list(store.take_changes()[POD])) == ({}, ["ns/p"])


def test_difference_is_a_merge_patch():
    old, new = {"a": {"b": 1, "c": 2}, "d": [1], "e": 1}, {"a": {"b": 1}, "d": [2], "e": 1}
    assert difference(old, new) == {"a": {"c": None}, "d": [2]}
