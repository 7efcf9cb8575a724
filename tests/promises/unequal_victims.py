"""Scenarios in which the cheapest victims are small, so that a larger one, taken later, often makes them needless."""

from random import Random

from pumice.testing import objects
from tests.promises.rings import evicting_conf, service
from tests.promises.scenario import Scenario, Step


def scenario(random: Random) -> Scenario:
    """One queue fills the nodes with single pods and a gang. Then it preempts, or another queue reclaims."""
    nodes, small, large = random.randint(1, 2), random.randint(1, 2), random.randint(2, 3)
    cpus = 2 * (small + large)
    setup = [objects.priority_class(priority) for priority in range(4)]
    setup += [objects.node(f"n{number}", {"cpu": cpus}) for number in range(nodes)]
    setup += [objects.queue("a", deserved={"cpu": 1}), objects.queue("b", deserved={"cpu": nodes * cpus})]
    setup += service(random, "gang", "a", large, 2, replicas=2 * nodes)
    for number in range(2 * nodes):
        setup += service(random, f"small-{number}", "a", small, random.randint(0, 1))
    steps = [Step(setup, 10)]
    for name in ("first", "second"):
        steps.append(
            Step(service(random, name, random.choice("ab"), random.randint(1, 3), 3, random.randint(2, 4)), 100)
        )
    return Scenario(evicting_conf(random), steps)
