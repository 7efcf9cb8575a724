"""A trace with parts of GPUs, on nodes and in queues that count whole ones."""

import pytest

from pumice.api import GPU
from pumice.loading import load_conf
from pumice.report.charts import Charts
from pumice.simulator.replay import read_input, replay

CLUSTER = """
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {nvidia.com/gpu: "true"}}
status: {allocatable: {cpu: 8, pods: 99, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Pod
metadata: {name: whole}
spec: {nodeName: n1, containers: [{name: main, image: x, resources: {limits: {nvidia.com/gpu: 2}}}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: lab}
spec: {capability: {nvidia.com/gpu: 1}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
  - {coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 1}]}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: team}
spec: {clusterQueue: team}
"""


@pytest.fixture
def play(tmp_path):
    def play(trace):
        (tmp_path / "cluster.yaml").write_text(CLUSTER)
        (tmp_path / "jobs.csv").write_text(trace)
        inputs = [read_input(tmp_path / name, {}, pytest.fail) for name in ("cluster.yaml", "jobs.csv")]
        return replay("default", load_conf(None), inputs, for_charts=True)

    return play


@pytest.mark.parametrize(("column", "queue", "at_once"), [
    ("queue", "default", 4),
    ("queue", "lab", 2),
    ("local-queue", "team", 2),
])  # fmt: skip
def test_parts_count_against_the_gpus_of_nodes_and_of_queues(play, column, queue, at_once):
    jobs = play(f"{column},gpu,run-time\n" + f"{queue},0.5,60\n" * 6).history.jobs
    assert sum(job.started == job.submitted for key, job in jobs.items() if "job-" in key) == at_once


def test_the_summary_and_the_report_count_gpus(play):
    run = play("gpu,run-time\n0.5,60\n1,60\n")
    assert run.summary.utilisation == {GPU: pytest.approx(3.5 / 4, abs=0.01)}
    assert list(run.summary.waits_by_size) == ["part of a GPU", "1 GPU", "2-3 GPUs"]
    chart = Charts(run.history).queues()
    assert chart["layout"]["yaxis"]["title"]["text"] == "GPUs"
    assert [max(line["y"]) for line in chart["data"] if line["name"] == "default"] == [1.5]
