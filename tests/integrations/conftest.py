import pytest

from tests.integrations.objects import flavor, priority, queues


@pytest.fixture
def team(cluster):
    """A cluster with room to spare, and the queue "team" with 4 CPUs."""
    return cluster.node("n1").apply(flavor(), *queues(), priority("high", 100))
