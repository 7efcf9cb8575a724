"""The exact search for the victims that cost least: branch and bound over sets of victims.

It starts from the cost of a plan that a greedy pass has found, and looks only for cheaper ones. Nearly all sets are
ruled out on paper, by their loss or because they free too little. The rest are taken on trial, where every grant and
veto is asked, and put to the goal. The effort is bounded, so on larger inputs the result is only the best so far.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from pumice.eviction.solver import Goal, reprieve, solve
from pumice.eviction.victims import NOT_GRANTED, Cost, Rank, Victims
from pumice.model.job import Job, by_job
from pumice.model.task import Task
from pumice.model.victim import Victim, running_tasks

ALWAYS_EXACT = 10
"""Among so many candidate pods, the effort is not bounded."""
MOST_PODS = 400
"""More candidate pods than this are not looked at."""
_MOST_OPTIONS = 48
_FEW_OPTIONS = 16
_EFFORT_FOR_FEW, _EFFORT_FOR_MORE = 30_000, 10_000
"""In steps on paper, which take a few microseconds each."""
_EFFORT_FOR_EACH_POD = 20
"""What a trial takes for each victim's pod, with the placing of the claimant."""
_INDEX_LABELS = ("-index", "/pod-name")


class Lack(NamedTuple):
    """An amount that the victims have to free in any plan."""

    amount: int
    freed_by: Callable[[Task], int]

    @classmethod
    def of(cls, resource: str, amount: int) -> "Lack":
        """An amount of a resource, wherever it is freed."""
        return cls(amount, lambda task: task.request.get(resource, 0))


class Conditions(NamedTuple):
    """What any set of victims must meet for a goal to hold. They are checked without a trial, and by default all do."""

    lacks: Sequence[Lack] = ()
    helps: Callable[[Task], bool] = lambda task: True
    """False for a pod whose going cannot change what `suffices` says, or free any of the `lacks`."""
    suffices: Callable[[Collection[Task]], bool] = lambda tasks: True
    """False if the goal cannot hold with only these pods gone."""


class Result(NamedTuple):
    """What a search has found."""

    victims: list[Victim] | None
    """In an order in which they may be taken. None if it found nothing that is cheaper."""
    is_exact: bool
    """Every set was tried or ruled out."""


class _Offer(NamedTuple):
    """What some options can do about one lack."""

    total: int
    """All that they free."""
    loss: int
    amount: int
    """The least loss for an amount is `loss` for this much."""


class _Option(NamedTuple):
    """One pod that its job can spare, or a whole job."""

    job: Job
    tasks: Sequence[Task]
    whole: bool
    rank: Rank
    priced: frozenset[Task]
    loss: int
    helps: bool
    is_granted: bool
    """False if only other victims' going could get it a grant."""
    kind: Hashable
    """Options of one kind differ only in their loss, so the cheaper ones are always chosen first."""


def least_loss(
    victims: Victims, tasks: Collection[Task], goal: Goal, to_beat: Cost | None, conditions: Conditions | None = None
) -> Result:
    """Search the sets of these tasks for one that makes the goal hold, and costs less than `to_beat`.

    The goal is asked only about sets that beat the best so far. The transaction is left as it was.
    """
    if len(tasks) > MOST_PODS:
        return Result(None, is_exact=False)
    conditions = conditions or Conditions()
    options = list(_options(victims, tasks, conditions))
    is_exact, effort = True, 0
    for rank in sorted({each.rank for each in options if not to_beat or each.rank <= to_beat.rank}):
        bar = to_beat if to_beat and rank == to_beat.rank else None
        usable = [each for each in options if each.rank <= rank and not (bar and float(each.loss) > bar.loss)]
        search = _Search(victims, usable, goal, bar, conditions, effort)
        is_exact &= search.run()
        if search.best:
            return Result(search.best, is_exact)
        effort = search.effort
    return Result(None, is_exact)


def take_cheapest(victims: Victims, tasks: Sequence[Task], goal: Goal, conditions: Conditions | None = None) -> bool:
    """Take the victims of least cost that make the goal hold, or none. `tasks` has the cheapest first."""
    transaction = victims.transaction
    mark = transaction.mark()
    greedy = solve(victims.offer(tasks), goal, transaction, victims.invariant)
    to_beat = victims.cost(greedy) if greedy else None
    transaction.rollback(mark)
    found = least_loss(victims, tasks, goal, to_beat, conditions).victims
    for victim in found or greedy or ():
        transaction.take(victim)
    if found:
        reprieve(found, goal, transaction, victims.invariant)
    return bool(found or greedy)


def _options(victims: Victims, tasks: Iterable[Task], conditions: Conditions) -> Iterator[_Option]:
    losses = victims.losses
    for job, own in by_job(task for task in tasks if task.state.stays and task.job is not victims.bid.job).items():
        spare = [task for task in own if victims.can_spare(job, (task,)) is True]
        cuts: list[tuple[Sequence[Task], bool]] = [((task,), False) for task in spare]
        if len(spare) < len(own) or victims.can_spare(job, own) is not True:
            # A pod that the job cannot spare takes the job at once. Without one, the small pods go first.
            cuts.append((sorted(running_tasks(job), key=lambda task: (task in spare, losses.size(task.request))), True))
        for pods, whole in cuts:
            first = victims.cut(pods[0])
            objection = victims.objection(first)
            if (objection is None or objection is NOT_GRANTED) and victims.is_quick_enough(pods):
                priced = frozenset(losses.priced_with(job, pods, whole))
                helps, kind = any(map(conditions.helps, pods)), job if whole else _kind_of(pods[0])
                rank = victims.rank(job, pods, whole)
                yield _Option(job, pods, whole, rank, priced, losses.of(priced), helps, not objection, (kind, rank))


def _kind_of(task: Task) -> Hashable:
    """All that a filter or a plugin's budget could know a pod by, but for its number."""
    labels = frozenset(label for label in task.labels.items() if not label[0].endswith(_INDEX_LABELS))
    return task.job, task.node, task.request, task.role, task.subgroup, task.host_ports, task.pod_rules, labels


class _Search:
    """The search among the options up to one rank."""

    def __init__(
        self,
        victims: Victims,
        options: list[_Option],
        goal: Goal,
        bar: Cost | None,
        conditions: Conditions,
        effort: int,
    ) -> None:
        size = victims.losses.size
        # A queue gives victims while it is above its share, so it can give most if the largest goes last.
        self._options = sorted(
            options,
            key=lambda each: (not each.helps, not each.is_granted, sum(size(t.request) for t in each.tasks), each.loss),
        )
        self.best: list[Victim] | None = None
        self.effort = effort
        pods = {task for each in options for task in each.tasks}
        bounded = _EFFORT_FOR_FEW if len(options) <= _FEW_OPTIONS else _EFFORT_FOR_MORE
        self._most_effort = inf if len(pods) <= ALWAYS_EXACT else bounded
        self._victims = victims
        self._goal = goal
        self._bar = bar
        self._rank = max((each.rank for each in options), default=())
        self._conditions = conditions
        self._frees = [[sum(map(lack.freed_by, each.tasks)) for lack in conditions.lacks] for each in self._options]
        self._chosen: list[_Option] = []
        self._valid_up_to = len(options)
        """If a trial was refused, how many of the chosen options may go together."""
        self._offers_from: list[list[_Offer]] = []

    def run(self) -> bool:
        """Returns whether it has got through all sets."""
        lacks = [lack.amount for lack in self._conditions.lacks]
        frees_enough = all(sum(each[number] for each in self._frees) >= lack for number, lack in enumerate(lacks))
        if not (frees_enough and self._conditions.suffices({task for each in self._options for task in each.tasks})):
            return True
        if len(self._options) > _MOST_OPTIONS:
            return False
        self._offers_from = self._best_offers()
        self._descend(0, frozenset(), 0, lacks)
        return self.effort <= self._most_effort

    def _best_offers(self) -> list[list[_Offer]]:
        """For the options from each index on, an offer for each lack."""
        shared = {task for each in self._options for task in each.priced.difference(each.tasks)}
        rest = [[_Offer(0, 1, 0)] * len(self._conditions.lacks)]
        for option, frees in zip(reversed(self._options), reversed(self._frees), strict=True):
            own = self._victims.losses.of(task for task in option.tasks if task not in shared)
            rest.append(
                [
                    _Offer(total + freed, *((own, freed) if own * amount < loss * freed else (loss, amount)))
                    for freed, (total, loss, amount) in zip(frees, rest[-1], strict=True)
                ]
            )
        return rest[::-1]

    def _descend(self, start: int, priced: frozenset[Task], loss: int, lacks: list[int]) -> None:
        """Try the chosen options, and then each way to add some from `start` on. The arguments describe the chosen."""
        chosen = self._chosen
        has_enough = max(lacks, default=0) <= 0 and self._conditions.suffices(
            [t for each in chosen for t in each.tasks]
        )
        if has_enough and chosen and self._try():
            return
        passed_over = {each.kind for each in self._options[:start] if not any(each is other for other in chosen)}
        for index in range(start, len(self._options)):
            option = self._options[index]
            self.effort += 1
            if self.effort > self._most_effort or self._valid_up_to < len(chosen):
                return
            if not (has_enough or option.helps) or not self._could_beat(index, loss, lacks):
                return
            clashes = any(each.job is option.job and (each.whole or option.whole) for each in chosen)
            if not (clashes or option.kind in passed_over):
                more = self._victims.losses.of(option.priced - priced)
                chosen.append(option)
                left = [lack - freed for lack, freed in zip(lacks, self._frees[index], strict=True)]
                if self._could_beat(index + 1, loss + more, left):
                    self._descend(index + 1, priced | option.priced, loss + more, left)
                chosen.pop()
                if self._valid_up_to >= len(chosen):
                    self._valid_up_to = len(self._options)
            passed_over.add(option.kind)

    def _could_beat(self, start: int, loss: int, lacks: list[int]) -> bool:
        """Whether the chosen options, with some from `start` on, could free what is lacking and still be the best."""
        least = 0
        for lack, (total, best_loss, amount) in zip(lacks, self._offers_from[start], strict=True):
            if lack > total:
                return False
            if lack > 0:
                least = max(least, lack * best_loss // amount)
        bar = self._bar
        if bar is None or float(loss + least) != bar.loss:
            return bar is None or float(loss + least) < bar.loss
        gangs = sum(len(each.tasks) > 1 for each in self._chosen)
        distance = max((self._victims.distance(each.job.queue) for each in self._chosen), default=-float("inf"))
        return (gangs, distance) < (bar.gangs, bar.distance)

    def _try(self) -> bool:
        """Take the chosen options on trial. Returns whether there is no point in adding more."""
        victims, transaction = self._victims, self._victims.transaction
        mark, earlier = transaction.mark(), set(transaction.victims)
        self.effort += _EFFORT_FOR_EACH_POD * sum(len(each.tasks) for each in self._chosen)
        try:
            for count, option in enumerate(self._chosen):
                if not all(self._take(task, option.whole, earlier) for task in option.tasks if task.state.stays):
                    self._valid_up_to = count
                    return True
            taken = [victim for victim in transaction.victims_in_order() if victim not in earlier]
            cost = victims.cost(taken)
            if cost.rank > self._rank or (self._bar and cost >= self._bar):
                return True
            if not self._goal():
                return False
            self.best, self._bar = taken, cost
            return True
        finally:
            transaction.rollback(mark)

    def _take(self, task: Task, may_be_whole: bool, earlier: set[Victim]) -> bool:
        """Take one more victim. If it may not go after the others, it might before them."""
        victims = self._victims
        victim = victims.cut(task)
        if victim.whole and not may_be_whole:
            return False
        objection = victims.judge(victim)
        victims.transaction.take(victim)
        return objection is None or self._reorder(earlier)

    def _reorder(self, earlier: set[Victim]) -> bool:
        """Find an order in which each victim may go: give back one that could be the last, and so on."""
        victims, transaction = self._victims, self._victims.transaction
        left, order = [victim for victim in transaction.victims_in_order() if victim not in earlier], []
        while left:
            for victim in reversed(left):
                # A job's surplus goes before its minimum.
                if not victim.whole and any(other.whole and other.job is victim.job for other in left):
                    continue
                self.effort += 2
                mark = transaction.mark()
                transaction.give_back(victim)
                if victims.objection(victim) is None:
                    break
                transaction.rollback(mark)
            else:
                return False
            left.remove(victim)
            order.append(victim)
        for victim in reversed(order):
            anew = Victim(victim.job, victim.tasks, whole=victim.whole)
            if victims.judge(anew):
                return False
            transaction.take(anew)
        return True
