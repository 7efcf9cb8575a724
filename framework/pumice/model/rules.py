"""Where a pod may and would like to run. All values are hashable, so that plugins can cache by them."""

from collections.abc import Mapping

from msgspec import Struct

from pumice.model.selectors import NodeTerm, Selector, Toleration


class NodeRules(Struct, frozen=True, cache_hash=True):
    """What a pod asks of a node itself."""

    selector: Selector = Selector()
    required: tuple[NodeTerm, ...] | None = None
    preferred: tuple[tuple[int, NodeTerm], ...] = ()
    """Each with its weight."""
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether a node meets the node selector and the required affinity."""
        return self.selector.matches(labels) and (
            self.required is None or any(term.matches(name, labels) for term in self.required)
        )


class PodTerm(Struct, frozen=True, cache_hash=True):
    """Some pods, and the node label that says what is near them. `matchLabelKeys` is already in the selector."""

    topology_key: str
    selector: Selector | None
    """None matches no pod."""
    namespaces: frozenset[str]
    """The pod's own namespace if the term names none and has no namespace selector."""
    namespace_selector: Selector | None = None


class Spread(Struct, frozen=True, cache_hash=True):
    term: PodTerm
    max_skew: int
    hard: bool
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class PodRules(Struct, frozen=True, cache_hash=True):
    """What a pod asks of its neighbours."""

    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred: tuple[tuple[int, PodTerm], ...] = ()
    """Each with its weight, which is negative for anti-affinity."""
    spread: tuple[Spread, ...] = ()


class HostPort(Struct, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class NetworkLimit(Struct, frozen=True):
    """Volcano's `networkTopology`: the widest HyperNode that a gang may span."""

    hard: bool = True
    highest_tier: int | None = None
    highest_tier_name: str = ""


class SubGroupPolicy(Struct, frozen=True):
    """The selected pods that agree on `label_keys` form one smaller gang."""

    name: str
    selector: Selector
    label_keys: tuple[str, ...]
    size: int = 1
    min_groups: int = 0
    network: NetworkLimit | None = None
