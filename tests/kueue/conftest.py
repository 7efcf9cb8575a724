import pytest

from tests.kueue.objects import flavor


@pytest.fixture
def kueue(cluster):
    """A cluster that has the flavor "plain"."""
    return cluster.apply(flavor())
