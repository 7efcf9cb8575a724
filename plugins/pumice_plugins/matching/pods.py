"""Where the pods are that a term selects, and where the pods are whose terms select a given one.

Both are kept current by `task_counted`. Terms are filed under one label that their pods must have, so counting a
task costs a look-up for each of its labels, however many terms there are.
"""

from collections.abc import Iterable, Iterator, Mapping

from pumice.api import Node, PodTerm, Requirement, Session, Task, kinds
from pumice_plugins.matching.tally import Tally

Terms = tuple[PodTerm, ...]
"""They select the pods that match every one of them."""
_Label = tuple[str, str]
_REMEMBERED_TERMS = 256


def placed(session: Session) -> Iterator[tuple[Task, Node]]:
    """The tasks that `task_counted` has counted, or would have."""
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
    def __init__(self, session: Session) -> None:
        self._session = session
        self.tallies: dict[Terms, Tally] = {}
        self._filed_under: dict[Terms, Iterable[_Label | None]] = {}
        self._files: dict[_Label | None, dict[Terms, Tally]] = {}

    def add(self, terms: Terms) -> Tally:
        choices: list[set[_Label | None]]
        choices = [{(rule.key, value) for value in rule.values} for rule in _required_labels(terms)] or [{None}]
        labels = min(choices, key=lambda labels: sum(len(self._files.get(label, ())) for label in labels))
        self._filed_under[terms] = labels
        tally = self.tallies[terms] = Tally()
        for label in labels:
            self._files.setdefault(label, {})[terms] = tally
        return tally

    def remove(self, terms: Terms) -> None:
        del self.tallies[terms]
        for label in self._filed_under.pop(terms):
            del self._files[label][terms]
            if not self._files[label]:
                del self._files[label]

    def selecting(self, task: Task) -> list[tuple[Terms, Tally]]:
        files = self._files
        return [
            entry
            for label in (None, *task.labels.items())
            if label in files
            for entry in files[label].items()
            if selects(self._session, entry[0], task)
        ]


class CarriedTerms(_TermIndex):
    """The terms of the pods that are on nodes."""

    def count(self, term: PodTerm, row: int, amount: int, stays: bool) -> None:
        terms = (term,)
        tally = self.tallies.get(terms) or self.add(terms)
        tally.add(row, amount, stays)
        if not tally:
            self.remove(terms)


class SelectedPods:
    """The pods of the terms that were asked about lately."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._index = _TermIndex(session)
        self._by_label: dict[str, dict[str, dict[Task, Node]]] = {}
        """Only for the label keys that some term has used."""
        self.in_use = False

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
        choices = [
            [self._with_label(rule.key).get(value, {}) for value in dict.fromkeys(rule.values)]
            for rule in _required_labels(terms)
        ]
        if not choices:
            return placed(self._session)
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return (entry for group in fewest for entry in group.items())

    def _with_label(self, key: str) -> dict[str, dict[Task, Node]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = {}
            for task, node in placed(self._session):
                if key in task.labels:
                    by_value.setdefault(task.labels[key], {})[task] = node
        return self._by_label[key]
