"""`pumice simulate` as a user runs it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from pumice.cli import main
from tests.simulator.builders import job, kueue, node, pod, template, thing, timed, workload

DEMO = Path(__file__).parents[2] / "examples" / "demo"
DAY = DEMO / "1-cluster.yaml", DEMO / "day.csv"
NO_RECLAIM = "{actions: 'enqueue, allocate', tiers: [{plugins: [{name: gang}, {name: predicates}, {name: capacity}]}]}"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def simulate(*arguments, objects=(), status=0):
    result = CliRunner().invoke(main, ["simulate", *map(str, arguments)], input=yaml.safe_dump_all(objects))
    assert result.exit_code == status, result.output
    return result


def test_the_demo_as_a_table():
    last = simulate(*sorted(DEMO.glob("*.yaml"))).stdout.partition("3-product-reclaims.yaml")[2]
    assert re.search(r"finetune +Job +product +Running +3/3 +gpu-", last)
    assert re.search(r"evaluate +Job +product +Waiting +0/2 +\S.*nvidia.com/gpu", last)
    assert "sweep lost 3 pods: reclaimed for default/finetune:" in last


def test_json_from_standard_input_without_nodes():
    result = simulate("-o", "json", "-", objects=[*kueue(), workload("w", 2)])
    [step] = json.loads(result.stdout)["steps"]
    expected = {"kind": "Workload", "queue": "team", "admitted": True, "running": 0, "evicted": 0, "nodes": {}}
    assert expected.items() <= step["jobs"]["default/w"].items()
    assert (step["source"], step["settled"]) == ("stdin", True)
    assert step["deciding_seconds"] > 0
    assert "no Nodes" in result.stderr


def test_until_stops_the_clock():
    objects = [node(), timed(job(), run_time="2h"), timed(job("later"), arrival="90m")]
    data = json.loads(simulate("-o", "json", "--until", "1h", "-", objects=objects).stdout)
    assert {key: each["state"] for key, each in data["steps"][0]["jobs"].items()} == {"default/train": "Running"}
    assert data["summary"]["utilisation"] == {"cpu": 0.25}


def test_confs_side_by_side(tmp_path):
    (plain := tmp_path / "plain.conf").write_text(NO_RECLAIM)
    (fair := tmp_path / "fair.conf").write_text(NO_RECLAIM.replace("allocate", "allocate, reclaim"))
    confs = "--scheduler-conf", plain, "--scheduler-conf", fair
    without, with_reclaim = (run["summary"] for run in json.loads(simulate(*confs, "-ojson", *DAY).stdout)["runs"])
    assert without["evicted_pods"] == 0 < with_reclaim["evicted_pods"]
    assert with_reclaim["waits_by_queue"]["product"]["median"] < without["waits_by_queue"]["product"]["median"]
    assert re.search(rf"Evicted pods +0 +{with_reclaim['evicted_pods']}\n", simulate(*confs, *DAY).stdout)


@pytest.mark.parametrize("column", ["queue", "local-queue"])
def test_an_evicted_gang_of_a_trace_starts_again(tmp_path, column):
    rows = "low,local,0,0,2h,2,2\nhigh,local,9,1h,1h,1,4\n"
    (trace := tmp_path / "t.csv").write_text(f"name,{column},priority,arrival,run-time,pods,cpu\n{rows}")
    cluster = [node(), *kueue(preemption={"withinClusterQueue": "LowerPriority"})]
    data = json.loads(simulate("-o", "json", "-", trace, objects=cluster).stdout)
    assert data["timeline"]["default/low"]["runs"] == [[0, 3600], [7230, 14430]]
    assert (data["summary"]["evicted_pods"], data["summary"]["lost_hours"]["cpu"]) == (2, 4)


def test_the_same_input_gives_the_same_output():
    assert simulate("--all", *DAY).stdout == simulate("--all", *DAY).stdout


def test_names_stay_text_in_the_terminal():
    output = simulate("-", objects=[node(), pod("[red]:smile:\x1b[2J")]).stdout
    assert "[red]:smile:\\x1b[2J" in output


def test_bad_input_is_one_line_and_overwrites_nothing(tmp_path):
    result = simulate("-", objects=[pod(nodeselector={})], status=2)
    assert re.fullmatch(r"Error: stdin:\d+: Pod p: spec.nodeselector: .*'nodeSelector'\?\n", result.output)
    (precious := tmp_path / "jobs.yaml").write_text("kept")
    assert "must end in .html" in simulate("--report", precious, *DAY, status=2).stderr
    assert precious.read_text() == "kept"


def test_the_templates_of_other_job_kinds_are_checked_too():
    part = {"name": "work", "template": {"spec": {"template": template(tolerattions=[])}}}
    result = simulate("-", objects=[thing("JobSet", "set", {"replicatedJobs": [part]})], status=2)
    assert "spec.replicatedJobs[0].template.spec.template.spec.tolerattions: unknown field" in result.stderr
    result = simulate("-", objects=[thing("JobSet", "set", {"replicatedJobs": 3})], status=2)
    assert "JobSet set: spec" in result.stderr


def test_help_imports_no_command():
    code = "import sys; from pumice.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "simulate" in output.split()
    assert not {"numpy", "rich", "yaml", "pumice.cli.simulate"} & set(output.split())


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_the_report_draws_offline_and_names_stay_text(tmp_path):
    name = "<b>x<img src=x onerror=document.title=7>"
    team = thing("Queue", "<i>team", {"deserved": {"cpu": 2}})
    victim, claimant = job(name, cpu=4), job("urgent", priorityClassName="high")
    for each in (victim, claimant):
        each["spec"]["template"]["metadata"]["annotations"] = {"scheduling.volcano.sh/queue-name": "<i>team"}
    stuck = job("stuck", priorityClassName="</script><u>gate")
    objects = [node(), team, thing("PriorityClass", "high", value=9), timed(victim, run_time="2h"), stuck]
    report = tmp_path / "report.html"
    simulate("--report", report, "-", objects=[*objects, timed(claimant, arrival="1h", run_time="1h")])
    offline = "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/user"
    run = subprocess.run([BROWSER, *offline, "--dump-dom", report.as_uri()], capture_output=True, text=True, timeout=90)
    assert "<title>Pumice simulation</title>" in run.stdout
    page = re.sub(r"(?s)<script.*?</script>| data-unformatted=\"[^\"]*\"", "", run.stdout)
    _, queues, jobs, waits = page.split('class="plotly-graph-div js-plotly-plot"')
    assert ">&lt;i&gt;team</text>" in queues
    assert "stroke-dasharray" in queues
    assert ">&lt;b&gt;x&lt;img src=x" in jobs
    assert ">evicts</text>" in jobs
    assert 'class="box"' in waits
    assert "&lt;/script&gt;&lt;u&gt;gate" in waits
    assert not re.search("<(img|b|i|u)[ >]", page)
