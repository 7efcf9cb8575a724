from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/training"


def test_the_training_example_does_what_the_docs_say(cluster):
    for step in ("racks", "jobs", "urgent"):
        run = cluster.apply((EXAMPLES / f"{step}.yaml").read_text()).settle()
    assert (run.running, run.evicted, run.nodes["urgent"]) == ({"pytorch", "urgent"}, {"mpi"}, {"b1": 1, "b2": 1})
