"""The pytest plugin. pytest loads it at every start, so it imports the scheduler only when a test asks for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pumice.testing.cluster import Cluster


@pytest.fixture
def cluster() -> Iterator["Cluster"]:
    """An empty simulated cluster. Add nodes, queues and jobs, then call `settle`."""
    from pumice.testing.cluster import Cluster

    with Cluster() as empty:
        yield empty
