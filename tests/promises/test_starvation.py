"""Promise 8 with a bound on the wait: the large gang starts soon after the jobs in its way have ended."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pumice.model.records import Placed
from pumice.testing import Cluster

TICK, TICKS, LONGEST_RUN = 10, 14, 3
"""Seconds; then ticks."""


def ticks_until_the_gang_starts(nodes, cpus, pods, queue, runs, gather_after):
    """Small jobs keep every node busy: one ends, and another is already waiting."""
    cluster = Cluster().queue("other")
    for number in range(nodes):
        cluster.node(f"n{number}", cpu=cpus)
    ends, small = {}, 0
    for tick in range(TICKS):
        for name in [name for name, end in ends.items() if end == tick]:
            cluster.delete(name)
        while small < len(ends) + nodes * cpus:
            cluster.submit(f"small-{(small := small + 1)}", queue=queue)
        if tick == 1:
            cluster.submit("gang", pods=pods, cpu=cpus, age=50)
        actions = [("allocate", {"gatherAfter": gather_after})] if tick == 0 else None
        run = cluster.settle(actions=actions, wait=TICK)
        if "gang" in run.running:
            return tick
        for record in run.records:
            if isinstance(record, Placed):
                ends[record.job.removeprefix("default/")] = tick + runs[len(ends) % len(runs)]
    return None


@settings(max_examples=8, derandomize=True, database=None, deadline=None)
@given(
    nodes=st.integers(1, 3),
    cpus=st.integers(2, 3),
    queue=st.sampled_from(["default", "other"]),
    runs=st.lists(st.integers(1, LONGEST_RUN), min_size=1, max_size=4),
)
def test_a_large_gang_starts_once_the_jobs_in_its_way_have_ended(nodes, cpus, queue, runs):
    started = ticks_until_the_gang_starts(nodes, cpus, nodes, queue, runs, gather_after=60)
    assert started is not None and started <= 2 + 3 * LONGEST_RUN


def test_without_a_reservation_the_same_stream_starves_it():
    stream = {"nodes": 1, "cpus": 2, "pods": 1, "queue": "default", "runs": [3, *[2] * 40]}
    assert ticks_until_the_gang_starts(**stream, gather_after=60) is not None
    assert ticks_until_the_gang_starts(**stream, gather_after=86400) is None
