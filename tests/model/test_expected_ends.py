"""Each way to declare an end, as the model reads it. Times are in seconds since the test began."""

from math import inf

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.engine.core import Engine
from pumice.loading import load_conf
from pumice.manifests import kinds
from pumice.manifests.kueue.pods import stand_in
from pumice.model.device_users import DeviceUsers
from pumice.model.expected_ends import estimated_end, expected_duration, expected_end, workload_end
from pumice.options import Options
from pumice.simulator.api import EPOCH
from pumice.testing import objects
from tests.integrations.objects import V2, K, flavor, job, obj, pod, priority, queues, ray_job, replicated, template
from tests.volcano.vcjobs import task, vcjob

ESTIMATE = "pumice.dev/estimate"
HOUR = {ESTIMATE: "1h"}
TWO_HOURS = {f"{K}max-exec-time-seconds": "7200"}
FOREIGN = {"scheduler": "default-scheduler"}


@pytest.fixture
def team(cluster):
    return cluster.node("n1").apply(flavor(), *queues(), priority("high", 100))


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest.get("metadata", {}) | {"annotations": annotations}}


def plain_pod(name="p", annotations=None, **spec):
    return objects.pod(name, {"cpu": 1}, {"annotations": annotations}, **{"schedulerName": "pumice"} | spec)


def plain_job(**fields):
    return job("j", queue=None, **{"suspend": False} | fields)


def unqueued(manifest):
    return manifest | {"metadata": {"name": manifest["metadata"]["name"]}}


def workload(*templates, annotations=None, **spec):
    pod_sets = [{"name": f"set{index}", "count": 1, "template": each} for index, each in enumerate(templates)]
    return obj(V2, "Workload", "w", annotations=annotations, queueName="team", podSets=pod_sets, **spec)


def since_start(time):
    return None if time is None else time - EPOCH


def running(cluster):
    return [each for each in cluster.simulation.engine.cluster.tasks.values() if each.state.stays]


def ends(cluster):
    return {since_start(expected_end(each, cluster.now)) for each in running(cluster)}


def workload_job(cluster, prefix=""):
    return next(each for each in cluster.simulation.engine.cluster.ledger.jobs.values() if each.name.startswith(prefix))


def warnings(run):
    return [(event.about["kind"], event.message) for event in run.events if event.reason == "InvalidEstimate"]


IN_GROUP = plain_pod(annotations={objects.GROUP_NAME: "g"})


@pytest.mark.parametrize(
    ("manifests", "end", "estimated"),
    [
        param([plain_pod()], None, None, id="nothing"),
        param([plain_pod(annotations={"pumice.dev/run-time": "1h"})], None, None, id="a run time"),
        param([plain_pod(activeDeadlineSeconds=900)], 900, None, id="a pod's deadline"),
        param([plain_pod(annotations=HOUR)], 3600, 3600, id="a pod's estimate"),
        param([plain_pod(annotations=HOUR, activeDeadlineSeconds=900)], 900, 3600, id="the earlier of both"),
        param([objects.pod_group("g", {"annotations": HOUR}, minMember=1), IN_GROUP], 3600, 3600, id="a PodGroup"),
        param([plain_job(activeDeadlineSeconds=900)], 900, None, id="a batch Job's deadline"),
        param([plain_job(annotations=HOUR)], 3600, 3600, id="a batch Job's estimate"),
        param([plain_job(annotations=HOUR, pod=FOREIGN)], 3600, 3600, id="another scheduler's Job"),
        param([vcjob(runningEstimate="2h")], 7200, None, id="runningEstimate"),
        param([annotated(vcjob(runningEstimate="2h"), HOUR)], 3600, 3600, id="a Volcano Job's estimate"),
        param([job("j", labels=TWO_HOURS)], 7200, None, id="a maximum execution time"),
        param([job("j", labels=TWO_HOURS, pod=FOREIGN)], 7200, None, id="the same for another scheduler"),
        param([job("j", labels=TWO_HOURS, annotations=HOUR)], 3600, 3600, id="a queued Job's estimate"),
        param([pod("p", annotations=HOUR)], 3600, 3600, id="a queued pod's estimate"),
        param([unqueued(replicated("Deployment", "d", 2))], inf, None, id="a Deployment"),
        param([unqueued(replicated("StatefulSet", "s", 2))], inf, None, id="a StatefulSet"),
        param([replicated("Deployment", "d", 2)], inf, None, id="a queued Deployment"),
    ],
)
def test_a_running_pod(team, manifests, end, estimated):
    team.apply(*manifests).settle(wait="5m")
    assert ends(team) == {end}
    assert {since_start(estimated_end(each)) for each in running(team)} == {estimated}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Node"])
def test_a_service_never_ends_whatever_it_declares(kind):
    served = plain_pod(annotations=HOUR)
    served["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": kind, "name": "o", "uid": "o"}]
    [only] = synced(Engine(load_conf(None), Options()), (kinds.POD, served)).tasks.values()
    assert (expected_end(only, EPOCH), estimated_end(only)) == (inf, None)


def synced(engine, *entries):
    """The model of an engine that has no controllers, after it has seen these objects too."""
    for kind, manifest in entries:
        assert kind in engine.kinds
        meta = {"namespace": "default", "uid": manifest["metadata"]["name"], "resourceVersion": "1"}
        engine.store.changed(kind, manifest | {"metadata": manifest["metadata"] | meta})
    engine.sync(EPOCH)
    return engine.cluster


def test_a_running_estimate_counts_under_volcanos_own_controller_even_if_the_pod_is_seen_first():
    engine, made = Engine(load_conf(None), Options()), plain_pod()
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "job", "uid": "job", "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    [only] = synced(engine, (kinds.POD, made)).tasks.values()
    assert expected_end(only, EPOCH) is None
    synced(engine, (kinds.VOLCANO_JOB, vcjob(runningEstimate="2h")))
    assert expected_end(only, EPOCH) == EPOCH + 7200


def test_objects_that_own_each_other_are_read():
    def owned(name, by):
        manifest = job(name, queue=None, annotations=HOUR) if name != "p" else plain_pod()
        manifest["metadata"]["ownerReferences"] = [{"kind": "Job", "name": by, "uid": by, "controller": True}]
        return kinds.POD if name == "p" else kinds.BATCH_JOB, manifest

    model = synced(Engine(load_conf(None), Options()), owned("a", "b"), owned("b", "a"), owned("p", "a"))
    assert expected_end(model.tasks["p"], EPOCH) == EPOCH + 3600


def test_a_batch_jobs_deadline_runs_while_it_waits_and_starts_anew_on_resuming(cluster):
    cluster.apply(plain_job(activeDeadlineSeconds=3600)).node("n1", cpu="100m").settle(wait="10m")
    [waiting] = cluster.simulation.engine.cluster.jobs.values()
    assert expected_duration(waiting, cluster.now) == 3000
    cluster.node("n1").settle()
    assert ends(cluster) == {3600}
    cluster.apply(plain_job(activeDeadlineSeconds=3600, suspend=True)).settle(wait="10m")
    cluster.apply(plain_job(activeDeadlineSeconds=3600)).settle()
    assert ends(cluster) == {since_start(cluster.now) + 3600}


def test_earlier_admissions_use_up_the_maximum_execution_time(team):
    team.apply(job("low", cpu=4, labels=TWO_HOURS)).settle(wait="30m")
    team.apply(job("urgent", cpu=4, rank="high", annotations={"pumice.dev/run-time": "1h"})).settle(wait="10m")
    low = workload_job(team, "job-low")
    left = expected_duration(low, team.now)
    assert workload_end(low) is None
    assert left == pytest.approx(5400, abs=60)
    team.settle(wait="1h")
    assert ends(team) == {since_start(workload_end(low))} == {since_start(low.workload.reservation.since + left)}


@pytest.mark.parametrize("make", [lambda given: plain_job(annotations=given), lambda given: annotated(vcjob(), given)])
def test_a_longer_estimate_replaces_the_first(team, make):
    team.apply(make(HOUR)).settle(wait="5m")
    team.apply(make({ESTIMATE: "3h"})).settle()
    assert ends(team) == {3 * 3600}


def test_a_waiting_job_lasts_as_long_as_its_longest_pod(cluster):
    cluster.node("n1", cpu="100m")
    for name, deadlines in (("known", (600, 900)), ("unknown", (600, None))):
        roles = (
            task(f"t{at}", pod={"activeDeadlineSeconds": each} if each else {}) for at, each in enumerate(deadlines)
        )
        cluster.apply(vcjob(*roles, name=name))
    cluster.node("large", unschedulable=True).settle(wait="5m")
    jobs = cluster.simulation.engine.cluster.jobs.values()
    assert {each.name.partition("-")[0]: expected_duration(each, cluster.now) for each in jobs} == {
        "known": 900,
        "unknown": inf,
    }


QUARTER = {"activeDeadlineSeconds": 900}
WORKLOADS = [
    param(job("j"), None, id="nothing"),
    param(job("j", annotations=HOUR), 3600, id="a Job's estimate"),
    param(job("j", annotations=HOUR, pod=FOREIGN), 3600, id="another scheduler's pods"),
    param(job("j", labels=TWO_HOURS), 7200, id="a maximum execution time"),
    param(job("j", activeDeadlineSeconds=1200), 1200, id="a Job's deadline"),
    param(job("j", pods=2, pod=QUARTER), 900, id="a template's deadline"),
    param(job("j", pods=2, completions=5, pod=QUARTER), 2700, id="three rounds"),
    param(job("j", pods=2, completions=50, pod=QUARTER, annotations=HOUR), 3600, id="rounds within an estimate"),
    param(annotated(ray_job("r", workers=1), HOUR), 3600, id="another kind of job"),
    param(pod("p", annotations=HOUR), 3600, id="a pod"),
    param(workload(template(), annotations=HOUR), 3600, id="a Workload without pods"),
    param(workload(template(**QUARTER), annotated(template(), HOUR)), 3600, id="the longest pod set"),
    param(workload(template(**QUARTER), template()), None, id="one pod set declares nothing"),
    param(replicated("Deployment", "d", 1), inf, id="a Deployment"),
    param(replicated("StatefulSet", "s", 2), inf, id="a StatefulSet"),
    param(pod("p", group="g", total=1, annotations={f"{K}pod-group-serving": "true"}), inf, id="a serving group"),
]


@pytest.mark.parametrize(("manifest", "seconds"), WORKLOADS)
def test_a_workload_before_and_after_its_admission(team, manifest, seconds):
    team.apply(*queues(stopPolicy="Hold"), manifest).settle(wait="10m")
    queued = workload_job(team)
    assert (expected_duration(queued, team.now), workload_end(queued)) == (seconds or inf, None)
    admitted = since_start(team.apply(*queues(stopPolicy="None")).now)
    team.settle(wait="5m")
    assert since_start(workload_end(queued)) == (seconds and admitted + seconds)


def test_a_workload_whose_pods_start_late_ends_late(team):
    team.node("n1", unschedulable=True).apply(job("j", annotations=HOUR)).settle(wait="10m")
    team.node("n1").settle()
    assert since_start(workload_end(workload_job(team))) == since_start(team.now) + 3600


def test_a_pod_of_a_later_round_has_its_own_end(team):
    team.apply(job("j", completions=3, pod=QUARTER, annotations={"pumice.dev/run-time": "10m"})).settle(wait="15m")
    assert (ends(team), since_start(workload_end(workload_job(team)))) == ({600 + 900}, 2700)


@pytest.mark.parametrize(("pods", "seconds"), [({}, 3600), (QUARTER, 900)])
def test_a_stand_in_ends_as_its_pod_would(team, pods, seconds):
    team.apply(job("j", cpu=8, annotations=HOUR, pod=pods)).settle(wait="10m")
    queued = workload_job(team)
    assert (
        expected_end(stand_in(queued, "main", queued.workload.templates["main"], 0, DeviceUsers()), team.now)
        == team.now + seconds
    )


@pytest.mark.parametrize("text", ["soon", "", "3600", "0s", "-5m", "8761h", "9" * 300 + "h"])
@pytest.mark.parametrize("manifest", [plain_pod(), plain_job(), vcjob(), job("j")], ids=lambda each: each["kind"])
def test_a_bad_estimate_is_one_warning_and_no_declaration(team, manifest, text):
    run = team.apply(annotated(manifest, {ESTIMATE: text})).settle(wait="5m")
    [(kind, message)] = warnings(run)
    assert (kind, ends(team)) == (manifest["kind"], {None})
    assert message.startswith(f"annotation {ESTIMATE} is ignored: {text[:60]!r}")


def test_a_bad_running_estimate_leaves_the_other_declarations(team):
    run = team.apply(annotated(vcjob(runningEstimate="-1h"), HOUR)).settle()
    assert warnings(run) == [("Job", "spec.runningEstimate is ignored: '-1h' must be above 0 and at most 8760h")]
    assert ends(team) == {3600}


def test_a_plugin_reads_expected_ends(cluster):
    class BesideTheLongest:
        @hookimpl
        def score_nodes(self, session, task, nodes):
            own = session.expected_end(task)
            return nodes.usable * [float(any(session.expected_end(t) > own for t in node.tasks)) for node in nodes]

    for name, estimate in (("n1", "10m"), ("n2", "5h"), ("n3", "20m")):
        cluster.node(name).running(name, on=name, annotations={ESTIMATE: estimate})
    assert cluster.submit("new", annotations=HOUR).settle(["gang", BesideTheLongest]).nodes["new"] == {"n2": 1}


def test_nothing_is_kept_of_deleted_jobs(team):
    team.apply(plain_job(annotations=HOUR)).settle()
    declarations = team.simulation.engine.cluster.declarations
    assert declarations._of_objects
    team.delete(plain_job()).settle(wait="5m")
    assert not declarations._of_objects
