"""Only `pumice.model` may change a field of a model object, or a container in such a field."""

import importlib
import pkgutil
import sys
from enum import Enum

import pytest

import pumice.model
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.resources import add
from tests.promises import soak

OPEN_FIELDS = {
    "Caller.name",  # set around each call of a plugin, where a method would cost too much
    "QuotaQueue.memo",  # a cache for plugins
}
MUTATORS = {
    dict: "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update",
    set: "__ior__ __isub__ __iand__ add clear discard pop remove update difference_update",
    list: "__setitem__ __delitem__ __iadd__ append clear extend insert pop remove sort",
}


def model_classes():
    modules = pkgutil.iter_modules(pumice.model.__path__, "pumice.model.")
    for module in (importlib.import_module(each.name) for each in modules):
        for cls in vars(module).values():
            is_own = isinstance(cls, type) and cls.__module__ == module.__name__
            if is_own and cls.__setattr__ is object.__setattr__ and not issubclass(cls, Enum | tuple | dict):
                yield cls


@pytest.fixture
def outside_writes(monkeypatch):
    """Collects the field and the writing module of each write from outside the model."""
    found = set()

    def note(field):
        frame = sys._getframe(2)
        while frame.f_code is add.__code__ or frame.f_globals["__name__"] == "copy":  # These write for their caller.
            frame = frame.f_back
        writer = frame.f_globals["__name__"]
        if not writer.startswith("pumice.model.") and field not in OPEN_FIELDS:
            found.add((field, writer))

    def noting(method):
        def mutate(self, *args, **kwargs):
            note(self.field)
            return method(self, *args, **kwargs)

        return mutate

    watched = {
        base: type(base.__name__, (base,), {name: noting(getattr(base, name)) for name in names.split()})
        for base, names in MUTATORS.items()
    }

    def assign(self, name, value):
        field = f"{type(self).__name__}.{name}"
        note(field)
        if type(value) in watched and not value and not name.startswith("_"):  # Totals and marks start out empty.
            value = watched[type(value)]()
            value.field = field
        object.__setattr__(self, name, value)

    for cls in list(model_classes()):
        monkeypatch.setattr(cls, "__setattr__", assign)
    return found


def test_a_write_from_outside_is_noticed(outside_writes):
    cluster = Cluster()
    job = Job("default", "train", cluster.root)
    cluster.add_job(job)
    job.admitted = True
    cluster.topics.add("anything")
    add(job.allocated, {"cpu": 1})
    assert outside_writes == {(field, __name__) for field in ("Job.admitted", "Cluster.topics", "Job.allocated")}


def test_nothing_else_writes_to_the_model_in_random_scenarios(outside_writes):
    soak.fingerprint(range(16))
    assert outside_writes == set()
