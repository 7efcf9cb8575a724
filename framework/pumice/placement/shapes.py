"""A task's shape is whatever hooks have been seen to read of tasks.

Hooks get a stand-in that notes each attribute, and each key of its three maps, the first time it is read.
Tasks that agree in all that was noted must get the same answers, so they share cached ones; a hook that reads a name
makes names part of the shape.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import attrgetter
from typing import Any, cast

from pumice.model.task import Task

# These change while a cycle runs, so no answer that depends on them can be kept.
_VOLATILE = frozenset({"job", "node", "state"})
_MAPS = ("labels", "annotations", "request")
_KEYS_NOTED = 32


def real_task(task: Task) -> Task:
    """The task behind the stand-in that a hook got. What is read of it does not become part of any shape."""
    return getattr(task, "_task", task)


def _nothing(task: Task) -> Hashable:
    return ()


class _Keys(Mapping[str, Any]):
    """Labels, annotations or a request. Looking up one key makes only that key part of the shape."""

    __slots__ = ("_map", "_name", "_noted", "_shape")

    def __init__(self, shape: "Shape", name: str, mapping: dict[str, Any], noted: dict[str, None]) -> None:
        self._shape, self._name, self._map, self._noted = shape, name, mapping, noted

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._noted:
            self._shape.note(f"{self._name}[{key}]")
        return self._map.get(key, default)

    def __getitem__(self, key: str) -> Any:
        if key not in self._noted:
            self.get(key)
        return self._map[key]

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def whole(self) -> dict[str, Any]:
        """The map itself, which makes all of it part of the shape."""
        self._shape.note(self._name)
        return self._map

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole())

    def __len__(self) -> int:
        return len(self.whole())

    def __hash__(self) -> int:
        return hash(self.whole())

    def __eq__(self, other: object) -> bool:
        return self.whole() == (other.whole() if isinstance(other, _Keys) else other)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.whole(), **other}

    def __repr__(self) -> str:
        return repr(self.whole())


class Shape:
    """What some hooks read. `wider` is the shape of a group of hooks that includes them."""

    def __init__(self, wider: "Shape | None" = None, reads: tuple[str, ...] = ()) -> None:
        self.version = 0
        """Moves when the shape grows, which outdates all keys."""
        self.volatile = False
        self.key: Callable[[Task], Hashable] = _nothing
        self.reads: dict[str, None] = {}
        """Attributes, and keys written as "labels[team]"."""
        self._wider = wider
        self._keys: dict[str, dict[str, None]] = {name: {} for name in _MAPS}
        shape, keys = self, self._keys

        class Probe:
            """What a hook gets in place of a task. Each attribute becomes a plain property after its first read."""

            __slots__ = ("_task", *_MAPS)

            def __init__(self, task: Task) -> None:
                self._task = task
                if "request" in shape.reads:
                    self.request = task.request

            def __getattr__(self, name: str) -> Any:
                value = getattr(self._task, name)
                if name in _MAPS:
                    setattr(
                        self, name, value := value if name in shape.reads else _Keys(shape, name, value, keys[name])
                    )
                else:
                    shape.note(name)
                    setattr(Probe, name, property(attrgetter(f"_task.{name}")))
                return value

            def __eq__(self, other: object) -> bool:
                return bool(self.uid == getattr(other, "uid", None))

            def __hash__(self) -> int:
                shape.note("uid")
                return hash(self._task)

            def __repr__(self) -> str:
                return f"<Task {self.key}>"

        self.probe = cast("Callable[[Task], Task]", Probe)
        for name in reads:
            self.note(name)

    def note(self, read: str) -> None:
        name, keyed, key = read.partition("[")
        if name in self.reads or read in self.reads:
            return
        if keyed and len(self._keys[name]) < _KEYS_NOTED:
            self._keys[name][key[:-1]] = None
        else:
            read = name
        self.reads[read] = None
        self.version += 1
        self.volatile |= read in _VOLATILE
        self.key = (lambda task: object()) if self.volatile else self._key_function()
        if self._wider:
            self._wider.note(read)

    def _key_function(self) -> Callable[[Task], Hashable]:
        names = ["version" if read == "pod" else read for read in self.reads if "[" not in read]
        attributes: Callable[[Task], Hashable] = attrgetter(*names) if names else _nothing
        keys = [(name, key) for name in _MAPS if name not in self.reads for key in self._keys[name]]
        if not keys:
            return attributes
        return lambda task: (attributes(task), *[getattr(task, name).get(key) for name, key in keys])
