"""Counts of the pods that affinity terms select, and of the pods that carry such terms, by node.

Both are kept current by `task_counted`. Terms are indexed by one label that their pods must have, so counting a task
costs a look-up for each of its labels, however many terms there are.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import repeat

from msgspec import structs

from pumice.api import Node, PodRules, PodTerm, Reason, Requirement, Session, Task, kinds
from pumice_plugins.matching.tally import Tally

Terms = tuple[PodTerm, ...]
"""Pod terms that apply together: they select the pods that match every one."""
_Label = tuple[str, str | None]
"""A label's key and value; None for any value."""
_MOST_TERMS = 1000
_MOST_OPEN_SELECTORS = 32
_REMEMBERED_TERMS = _MOST_TERMS + 24
"""More than one pod may have, or each try of that pod would count its pods anew."""
_KEYS_INDEXED_SINGLY = 16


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
    """The requirements that only a pod with a certain label can meet; of those, the ones that name values if any."""
    rules = [rule for term in terms if term.selector for rule in term.selector.requirements]
    return [rule for rule in rules if rule.operator == "In"] or [rule for rule in rules if rule.operator == "Exists"]


@lru_cache(maxsize=2 * _REMEMBERED_TERMS)
def _selection(terms: Terms) -> Terms:
    """The terms without their topology keys, which have no bearing on the pods that they select."""
    return tuple(dict.fromkeys(structs.replace(term, topology_key="") for term in terms))


def too_many_terms(rules: PodRules) -> Reason | None:
    """Why a pod's affinity and spread would take too long to judge, and so hold up every other pod."""
    count = len(rules.affinity) + len(rules.anti_affinity) + len(rules.preferred) + len(rules.spread)
    if count <= _MOST_OPEN_SELECTORS:
        return None
    what, limit = "pod affinity terms and spread constraints", _MOST_TERMS
    if count <= limit:
        terms = [*rules.affinity, *rules.anti_affinity, *(term for _, term in rules.preferred)]
        terms += [spread.term for spread in rules.spread]
        # No index narrows such a selector down: it is compared with every pod.
        count = len({_selection((term,)) for term in terms if term.selector and not _required_labels((term,))})
        what, limit = "different pod selectors without matchLabels, In or Exists", _MOST_OPEN_SELECTORS
    if count <= limit:
        return None
    message = f"it has {count} {what}, and the limit is {limit}"
    return Reason(message, "TooManyTerms", numbers={"requested": count, "limit": limit}, permanent=True)


class _TermIndex:
    """A tally for each of some `Terms`, indexed so that the terms which select a given pod are found quickly."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.tallies: dict[Terms, Tally] = {}
        self._labels_of: dict[Terms, Iterable[_Label | None]] = {}
        self._by_label: dict[_Label | None, dict[Terms, Tally]] = {}

    def add(self, terms: Terms) -> Tally:
        choices: list[set[_Label | None]]
        choices = [
            {(rule.key, value) for value in rule.values} if rule.operator == "In" else {(rule.key, None)}
            for rule in _required_labels(terms)
        ] or [{None}]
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
        by_label, labels = self._by_label, task.labels
        return [
            (terms, tally)
            for label in (None, *labels.items(), *zip(labels, repeat(None)))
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
        """The pods on nodes, by label key and value. Until `_has_all_keys`, only the keys that terms have used."""
        self._has_all_keys = False
        self.in_use = False
        """False until the first `tally`. Until then `count` need not be called."""

    def tally(self, terms: Terms) -> Tally:
        terms = _selection(terms)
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
                if not self._has_all_keys:
                    continue
                by_value = self._by_label[key] = {}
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
            [by_value.get(value, {}) for value in (dict.fromkeys(rule.values) if rule.operator == "In" else by_value)]
            for rule in _required_labels(terms)
            for by_value in [self._with_label(rule.key)]
        ]
        if not choices:
            return self._placed()
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return (entry for group in fewest for entry in group.items())

    def _placed(self) -> Iterator[tuple[Task, Node]]:
        return ((task, node) for task, node in placed(self._session) if task.reserved == self._reserved)

    def _with_label(self, key: str) -> dict[str, dict[Task, Node]]:
        """The pods on nodes by their value of this label. After many keys, one pass indexes all the others."""
        if key not in self._by_label and not self._has_all_keys:
            self._has_all_keys = len(self._by_label) >= _KEYS_INDEXED_SINGLY
            new: dict[str, dict[str, dict[Task, Node]]] = {key: {}}
            for task, node in self._placed():
                for each in task.labels if self._has_all_keys else (key,):
                    if each in task.labels:
                        new.setdefault(each, {}).setdefault(task.labels[each], {})[task] = node
            self._by_label |= new
        return self._by_label.get(key, {})
