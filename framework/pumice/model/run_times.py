"""How long earlier pods ran, from which the end of a pod that declares none is guessed."""

from bisect import bisect_right
from collections import deque

from pumice.model.job import Job

_SAMPLES_KEPT = 64
_GROUPS_KEPT = 4096
_ENOUGH_FOR_A_QUEUE = 3
_LEAST_GUESS = 600.0


class RunTimes:
    """The latest run times of each job's and each queue's pods. They are kept in memory only."""

    def __init__(self) -> None:
        self._samples: dict[tuple[str, str], deque[float]] = {}
        self._sorted: dict[tuple[str, str], list[float]] = {}

    def record(self, job: Job, seconds: float) -> None:
        """One of the job's pods has ended by itself after this long."""
        for key in (("job", job.key), (job.queue.kind, job.queue.name)):
            samples = self._samples[key] = self._samples.pop(key, deque(maxlen=_SAMPLES_KEPT))
            samples.append(seconds)
            self._sorted.pop(key, None)
        while len(self._samples) > _GROUPS_KEPT:
            oldest = next(iter(self._samples))
            del self._samples[oldest]
            self._sorted.pop(oldest, None)

    def time_left(self, job: Job, age: float) -> float:
        """A guess at how much longer a pod of this age will run: the median of the pods that got as old.

        Without such pods it is the pod's age, since the longer a pod has run, the longer it tends to go on.
        """
        for key, enough in ((("job", job.key), 1), ((job.queue.kind, job.queue.name), _ENOUGH_FOR_A_QUEUE)):
            if key in self._samples:
                seconds = self._sorted.get(key) or self._sorted.setdefault(key, sorted(self._samples[key]))
                first = bisect_right(seconds, age)
                if len(seconds) - first >= enough:
                    return seconds[(first + len(seconds)) // 2] - age
        return max(age, _LEAST_GUESS)
