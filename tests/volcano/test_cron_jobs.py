import math

import pytest

from pumice.errors import InputError
from pumice.manifests.kinds import VOLCANO_JOB
from pumice.manifests.volcano_cron_jobs import CRON_JOB, CronJob
from pumice.model.values import format_time, parse_time
from pumice.simulator.api import EPOCH
from tests.volcano.vcjobs import names, task


def cron_job(schedule="*/10 * * * *", run_time=None, name="cron", **spec):
    worker = task(replicas=1)
    worker["template"]["metadata"] = {"annotations": {"pumice.dev/run-time": run_time} if run_time else {}}
    spec = {
        "schedule": schedule,
        "jobTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": {"tasks": [worker]}},
        **spec,
    }
    return {"apiVersion": CRON_JOB.api_version(), "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


def minutes(cluster):
    """For when each Job that exists was scheduled, from the start."""
    return [int(name.rpartition("-")[2]) - int(EPOCH) // 60 for name in names(cluster, VOLCANO_JOB)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, [10, 20, 30]),
        ({"concurrencyPolicy": "Forbid"}, [10]),
        ({"concurrencyPolicy": "Replace"}, [30]),
        ({"suspend": True}, []),
        ({"run_time": "1m", "successfulJobsHistoryLimit": 2}, [20, 30]),
        ({"run_time": "1m", "successfulJobsHistoryLimit": 0}, []),
        ({"run_time": "15m", "concurrencyPolicy": "Forbid"}, [10, 20]),
        ({"run_time": "15m", "concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 60}, [10, 30]),
    ],
    ids=str,
)
def test_the_jobs_after_35_minutes(cluster, spec, expected):
    cluster.node("n1").apply(cron_job(**spec)).settle(wait="17m")
    cluster.restart().settle(wait="18m")
    assert minutes(cluster) == expected


def test_the_status_and_the_jobs_metadata(cluster):
    cluster.node("n1").apply(cron_job(run_time="7m", timeZone="Asia/Tokyo")).settle(wait="25m")
    api = cluster.simulation.api
    status, job = api.get(CRON_JOB, "default/cron")["status"], list(api.all(VOLCANO_JOB).values())[-1]["metadata"]
    assert (status["lastScheduleTime"], status["lastSuccessfulTime"]) == (
        "2020-01-01T00:20:00Z",
        "2020-01-01T00:17:00Z",
    )
    assert [each["uid"] for each in status["active"]] == [job["uid"]] and job["labels"] == {"a": "b"}
    assert job["annotations"]["volcano.sh/cronjob-scheduled-timestamp"] == "2020-01-01T09:20:00+09:00"


def test_only_the_last_of_the_missed_times_is_made_up_for(cluster):
    cluster.node("n1").apply(cron_job(suspend=True)).settle(wait="35m")
    cluster.apply(cron_job()).settle(wait="1m")
    assert minutes(cluster) == [30]


@pytest.mark.parametrize(("arrival", "expected"), [("0s", [10]), ("25m", [10, 20])])
def test_a_step_without_an_end_has_the_first_run_and_those_before_its_last_arrival(cluster, arrival, expected):
    later = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}
    later["metadata"]["annotations"] = {"pumice.dev/arrival": arrival}
    cluster.node("n1").settle()
    cluster.apply(cron_job(), later)
    result = cluster.simulation.settle()
    assert result.settled and minutes(cluster) == expected
    assert (result.jobs["default/cron"].kind, result.jobs["default/cron"].running) == ("CronJob", len(expected))


@pytest.mark.parametrize(
    ("schedule", "zone", "expected"),
    [
        ("@hourly", None, "2020-01-01T01:00:00Z"),
        ("@every 1h30m", None, "2020-01-01T01:30:00Z"),
        ("30 9 ? * mon-fri", "America/New_York", "2020-01-01T14:30:00Z"),
        ("0 0 */10 * 5", None, "2020-01-03T00:00:00Z"),
        ("0 0 * * 1/6", None, "2020-01-06T00:00:00Z"),
        ("0 0 31 2 *", None, None),
    ],
)
def test_the_first_time_after_new_year(schedule, zone, expected):
    cron = CronJob(cron_job(schedule, timeZone=zone))
    assert cron.next_time(EPOCH) == (parse_time(expected) if expected else math.inf)
    latest = cron.latest_time(EPOCH, parse_time(expected or "2021-01-01T00:00:00Z") + 0.5)
    assert (latest and format_time(latest)) == expected


@pytest.mark.parametrize(
    ("spec", "place"),
    [
        ({"schedule": "* * * *"}, "spec.schedule"),
        ({"schedule": "61 * * * *"}, "spec.schedule"),
        ({"schedule": "@every soon"}, "spec.schedule"),
        ({"schedule": "TZ=UTC * * * * *"}, "spec.schedule: .* put the zone in spec.timeZone"),
        ({"timeZone": "Mars/Olympus"}, "spec.timeZone"),
        ({"timeZone": "../UTC"}, "spec.timeZone"),
        ({"timeZone": "Europe"}, "spec.timeZone"),
        ({"name": "x" * 53}, "metadata.name"),
    ],
    ids=str,
)
def test_an_invalid_cron_job_names_the_place(spec, place):
    with pytest.raises(InputError, match=place):
        CronJob(cron_job(**spec))
