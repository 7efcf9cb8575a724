"""Where a pod may and would like to run. All values are hashable, so that plugins can cache by them."""

from collections.abc import Mapping

from msgspec import Struct

from pumice.model.selectors import NodeTerm, Selector, Toleration


class NodeRules(Struct, frozen=True, cache_hash=True):
    """What a pod asks of a node itself: its node selector, node affinity, tolerations and features."""

    selector: Selector = Selector()
    """Its `nodeSelector`."""
    required: tuple[NodeTerm, ...] | None = None
    """The terms of its required node affinity, of which a node must match one; None if it has none."""
    preferred: tuple[tuple[int, NodeTerm], ...] = ()
    """The terms of its preferred node affinity, each after its weight."""
    tolerations: tuple[Toleration, ...] = ()
    features: tuple[str, ...] = ()
    """What its spec uses that a node has to list in `Node.declared_features`."""

    def selects(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether a node meets the node selector and the required affinity."""
        return self.selector.matches(labels) and (
            self.required is None or any(term.matches(name, labels) for term in self.required)
        )


class PodTerm(Struct, frozen=True, cache_hash=True):
    """One term of a pod affinity or a spread constraint: some pods, and the node label that says what is near them."""

    topology_key: str
    """Nodes with the same value of this label are near each other."""
    selector: Selector | None
    """The labels of the pods that are meant, with `matchLabelKeys` worked in. None matches no pod."""
    namespaces: frozenset[str]
    """Where those pods are: the pod's own namespace if the term names none and has no namespace selector."""
    namespace_selector: Selector | None = None
    """The labels of further namespaces in which those pods may be."""


class Spread(Struct, frozen=True, cache_hash=True):
    """One of a pod's `topologySpreadConstraints`."""

    term: PodTerm
    """The pods to count, and the node label whose values are the domains to spread them over."""
    max_skew: int
    """By how many pods a domain may exceed the emptiest one."""
    hard: bool
    """`whenUnsatisfiable` is DoNotSchedule. Otherwise the constraint only affects scores."""
    min_domains: int = 1
    """With fewer domains than this, the emptiest one counts as having no pods."""
    honor_affinity: bool = True
    """Only nodes that meet the pod's node selector and node affinity count."""
    honor_taints: bool = False
    """Only nodes whose taints the pod tolerates count."""


class PodRules(Struct, frozen=True, cache_hash=True):
    """What a pod asks of its neighbours: its pod affinity, anti-affinity and spread constraints."""

    affinity: tuple[PodTerm, ...] = ()
    """The pods that it must be near."""
    anti_affinity: tuple[PodTerm, ...] = ()
    """The pods that it must not be near."""
    preferred: tuple[tuple[int, PodTerm], ...] = ()
    """The preferred terms, each after its weight, which is negative for anti-affinity."""
    spread: tuple[Spread, ...] = ()


class HostPort(Struct, frozen=True):
    """A port that a pod opens on its node."""

    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"
    """The node's address that it listens on; "0.0.0.0" for all."""


class NetworkLimit(Struct, frozen=True):
    """Volcano's `networkTopology`: the widest HyperNode that a gang may span."""

    hard: bool = True
    """The gang waits if it does not fit within the limit. Otherwise the limit is a preference."""
    highest_tier: int | None = None
    """The highest tier of HyperNode that is allowed, if it is given by number."""
    highest_tier_name: str = ""
    """The same, if it is given by name."""


class SubGroupPolicy(Struct, frozen=True):
    """A rule that divides a job's pods into smaller gangs: one entry of a PodGroup's `subGroupPolicy`."""

    name: str
    selector: Selector
    """The pods that the rule applies to."""
    label_keys: tuple[str, ...]
    """The pods that have the same values of these labels form one subgroup."""
    size: int = 1
    """How many pods of a subgroup must start together."""
    min_groups: int = 0
    """How many whole subgroups the job needs in order to start."""
    network: NetworkLimit | None = None
    """How far apart the pods of one subgroup may be in the network."""
