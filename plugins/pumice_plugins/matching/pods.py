"""Counts of the pods that affinity terms select, and of the pods that carry such terms, by node.

Both are kept current by `task_counted`. Terms are indexed by one label that their pods must have, so counting a task
costs a look-up for each of its labels, however many terms there are.
"""

from collections.abc import Iterable, Iterator, Mapping

from pumice.api import Node, PodTerm, Requirement, Session, Task, kinds
from pumice_plugins.matching.tally import Tally

Terms = tuple[PodTerm, ...]
"""Pod terms that apply together: they select the pods that match every one."""
_Label = tuple[str, str]
_REMEMBERED_TERMS = 256


def placed(session: Session) -> Iterator[tuple[Task, Node]]:
    """Every task that is on a node, with that node: what `task_counted` has reported so far."""
    return ((task, task.node) for task in session.tasks.values() if task.node)


def selects(session: Session, terms: Terms, task: Task) -> bool:
    namespace, labels = task.namespace, task.labels
    for term in terms:
        if term.selector is None or not term.selector.matches(labels):
            return False
        if namespace not in term.namespaces and not (
            term.namespace_selector and term.namespace_selector.matches(_namespace_labels(session, namespace))
        ):
            return False
    return True


def _namespace_labels(session: Session, name: str) -> Mapping[str, str]:
    namespace = session.objects(kinds.NAMESPACE).get(name)
    return {**((namespace and namespace["metadata"].get("labels")) or {}), "kubernetes.io/metadata.name": name}


def _required_labels(terms: Terms) -> list[Requirement]:
    return [rule for term in terms if term.selector for rule in term.selector.requirements if rule.operator == "In"]


class _TermIndex:
    """A tally for each of some `Terms`, indexed so that the terms which select a given pod are found quickly."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.tallies: dict[Terms, Tally] = {}
        self._labels_of: dict[Terms, Iterable[_Label | None]] = {}
        self._by_label: dict[_Label | None, dict[Terms, Tally]] = {}

    def add(self, terms: Terms) -> Tally:
        choices: list[set[_Label | None]]
        choices = [{(rule.key, value) for value in rule.values} for rule in _required_labels(terms)] or [{None}]
        labels = min(choices, key=lambda labels: sum(len(self._by_label.get(label, ())) for label in labels))
        self._labels_of[terms] = labels
        tally = self.tallies[terms] = Tally()
        for label in labels:
            self._by_label.setdefault(label, {})[terms] = tally
        return tally

    def remove(self, terms: Terms) -> None:
        del self.tallies[terms]
        for label in self._labels_of.pop(terms):
            del self._by_label[label][terms]
            if not self._by_label[label]:
                del self._by_label[label]

    def selecting(self, task: Task) -> list[tuple[Terms, Tally]]:
        """The terms that select the task, each with its tally."""
        by_label = self._by_label
        return [
            (terms, tally)
            for label in (None, *task.labels.items())
            if label in by_label
            for terms, tally in by_label[label].items()
            if selects(self._session, terms, task)
        ]


class CarriedTerms(_TermIndex):
    """The affinity terms of the pods that are on nodes, each with a tally of where those pods are."""

    def count(self, term: PodTerm, row: int, amount: int, stays: bool) -> None:
        terms = (term,)
        tally = self.tallies.get(terms) or self.add(terms)
        tally.add(row, amount, stays)
        if not tally:
            self.remove(terms)


class SelectedPods:
    """Where the pods are that given terms select. The tallies of recently used terms are kept up to date."""

    def __init__(self, session: Session, *, reserved: bool = False) -> None:
        """It counts real pods, or with `reserved` the copies that mark room reserved for a waiting gang."""
        self._session = session
        self._reserved = reserved
        self._index = _TermIndex(session)
        self._by_label: dict[str, dict[str, dict[Task, Node]]] = {}
        """The pods on nodes, by label key and value. Only the keys that some term has used are here."""
        self.in_use = False
        """False until the first `tally`. Until then `count` need not be called."""

    def tally(self, terms: Terms) -> Tally:
        tally = self._index.tallies.get(terms)
        if tally is None:
            self.in_use = True
            if len(self._index.tallies) >= _REMEMBERED_TERMS:
                self._index.remove(next(iter(self._index.tallies)))
            tally = self._index.add(terms)
            for task, node in self._candidates(terms):
                if selects(self._session, terms, task):
                    tally.add(node.row, 1, task.state.stays)
        return tally

    def count(self, task: Task, node: Node, sign: int) -> None:
        if task.reserved != self._reserved:
            return
        for key, value in task.labels.items():
            if (by_value := self._by_label.get(key)) is None:
                continue
            if sign > 0:
                by_value.setdefault(value, {})[task] = node
            elif len(by_value[value]) > 1:
                del by_value[value][task]
            else:
                del by_value[value]
        for _, tally in self._index.selecting(task):
            tally.add(node.row, sign, task.state.stays)

    def namespaces_changed(self) -> None:
        for terms in list(self._index.tallies):
            if any(term.namespace_selector for term in terms):
                self._index.remove(terms)

    def _candidates(self, terms: Terms) -> Iterable[tuple[Task, Node]]:
        """The pods on nodes that the terms might select, narrowed by the most selective required label."""
        choices = [
            [self._with_label(rule.key).get(value, {}) for value in dict.fromkeys(rule.values)]
            for rule in _required_labels(terms)
        ]
        if not choices:
            return self._placed()
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return (entry for group in fewest for entry in group.items())

    def _placed(self) -> Iterator[tuple[Task, Node]]:
        return ((task, node) for task, node in placed(self._session) if task.reserved == self._reserved)

    def _with_label(self, key: str) -> dict[str, dict[Task, Node]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = {}
            for task, node in self._placed():
                if key in task.labels:
                    by_value.setdefault(task.labels[key], {})[task] = node
        return self._by_label[key]
