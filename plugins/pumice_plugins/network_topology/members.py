"""Which HyperNodes select a given node or HyperNode as a member."""

from collections.abc import Iterable, Mapping

import re2

from pumice.api import Selector
from pumice_plugins.network_topology.objects import RE2_OPTIONS, HyperNode, MemberSelector


class Members:
    """All selectors for one type of member, indexed so that a lookup does not try them one by one."""

    def __init__(self, hypernodes: Mapping[str, HyperNode], member_type: str) -> None:
        self._by_name: dict[str, list[str]] = {}
        self._by_label: dict[tuple[str, str] | None, list[tuple[Selector, str]]] = {}
        self._patterns = re2.Set.SearchSet(RE2_OPTIONS)
        self._by_pattern: list[str] = []
        for parent, hypernode in hypernodes.items():
            for member in hypernode.members:
                if member.type == member_type:
                    self._add(parent, member.selector)
        self._patterns.Compile()

    def parents(self, name: str, labels: Mapping[str, str]) -> list[str]:
        """The names of the HyperNodes that select the member with this name and these labels."""
        found = set(self._by_name.get(name, ()))
        if self._by_pattern:
            found.update(self._by_pattern[index] for index in self._patterns.Match(name) or ())
        for pair in (None, *labels.items()) if self._by_label else ():
            if selectors := self._by_label.get(pair):
                found.update(parent for selector, parent in selectors if selector.matches(labels))
        return sorted(found)

    def _add(self, parent: str, selector: MemberSelector) -> None:
        if selector.exact_match:
            self._by_name.setdefault(selector.exact_match.name, []).append(parent)
        if selector.regex_match:
            self._patterns.Add(selector.regex_match.pattern)
            self._by_pattern.append(parent)
        if (labels := selector.labels()) is not None:
            pairs: Iterable[tuple[str, str] | None] = [None]
            for requirement in labels.requirements:
                if requirement.operator == "In":
                    pairs = [(requirement.key, value) for value in requirement.values]
            for pair in pairs:
                self._by_label.setdefault(pair, []).append((labels, parent))
