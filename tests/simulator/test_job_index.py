"""Which job each object is part of, as owners come and go."""

from pumice.manifests.kinds import BATCH_JOB, POD
from pumice.simulator.api import MemoryApi
from pumice.simulator.job_index import JobIndex
from pumice.simulator.patches import merge
from tests.simulator.builders import job, pod


def owned_by(kind, name):
    return {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": name, "uid": name}]}}


def test_a_pod_follows_its_owners():
    api = MemoryApi()
    job_index = JobIndex(api)

    def homes():
        return [key for key in job_index.kinds if job_index.parts(key).pods]

    api.create(POD, merge(pod("p"), owned_by("Job", "inner")))
    assert homes() == ["default/inner"]
    inner = api.create(
        BATCH_JOB, merge(job("inner"), merge(owned_by("JobSet", "outer"), {"metadata": {"uid": "inner"}}))
    )
    assert homes() == ["default/outer"], "a saved owner may load after what it owns"
    api.patch(BATCH_JOB, inner, {"metadata": {"ownerReferences": None}})
    assert homes() == ["default/inner"]
    orphan = api.patch(POD, api.get(POD, "default/p"), {"metadata": {"ownerReferences": None}})
    assert homes() == ["default/p"]
    api.delete(POD, orphan)
    assert homes() == []
