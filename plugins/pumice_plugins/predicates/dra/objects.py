"""The objects of `resource.k8s.io/v1`, as far as allocation needs them. What a claim asks for is hashable."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from pumice.api import InputError, NodeTerm, Object, Requirement, parse_quantity

FINALIZER = "resource.kubernetes.io/delete-protection"
MOST_RESULTS = 32
"""The most devices in one allocation."""
MOST_CONSUMERS = 256
"""The most pods that a claim can be reserved for."""

Reach = str | tuple[NodeTerm, ...] | None
"""The nodes that can use something: one by name, those that match any of some terms, or with None all."""

_T = TypeVar("_T")
_Quantity = str | int | float


def read(value: object, schema: type[_T], place: str) -> _T:
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("Object contains unknown field", "Pumice does not serve the field")
        raise InputError(f"{place}{path.rstrip('`')}: {problem}") from None


def thousandths(quantity: _Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * 1000)


def qualified(name: str, driver: str) -> str:
    """The name of an attribute or a capacity with its domain, which is the driver's if it has none."""
    return name if "/" in name else f"{driver}/{name}"


class NodeSelector(Struct, frozen=True, rename="camel"):
    node_selector_terms: tuple[NodeTerm, ...] = ()

    @property
    def reach(self) -> Reach:
        match self.node_selector_terms:
            case [NodeTerm((), [Requirement("metadata.name", "In", [name])])]:
                return name
        return self.node_selector_terms


# What is asked for. A field that is not known here may change what a request means, so it is refused.


class _Cel(Struct, frozen=True):
    expression: str


class DeviceSelector(Struct, frozen=True, forbid_unknown_fields=True):
    cel: _Cel


class DeviceToleration(Struct, frozen=True, rename="camel", omit_defaults=True):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: "DeviceTaint") -> bool:
        is_for_it = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return is_for_it and (self.operator == "Exists" or self.value == taint.value)


class _CapacityRequests(Struct, frozen=True, forbid_unknown_fields=True):
    requests: dict[str, _Quantity] = {}

    def __hash__(self) -> int:
        return hash(frozenset(self.requests.items()))

    def __post_init__(self) -> None:
        for quantity in self.requests.values():
            parse_quantity(quantity)


class Ask(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, cache_hash=True):
    """A request for devices of one class: a request's `exactly`, or one of its `firstAvailable`."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Annotated[int, Meta(ge=1)] = 1
    admin_access: bool | None = None
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _CapacityRequests | None = None


class Request(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    name: str
    exactly: Ask | None = None
    first_available: tuple[Ask, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.exactly) == bool(self.first_available):
            raise ValueError("a request needs either `exactly` or `firstAvailable`")

    @property
    def alternatives(self) -> list[tuple[str, Ask]]:
        """Each way to serve it, the preferred one first, after the name that results give it."""
        if self.exactly:
            return [(self.name, self.exactly)]
        return [(f"{self.name}/{ask.name}", ask) for ask in self.first_available]


class Constraint(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    def covers(self, request: str) -> bool:
        return names_request(self.requests, request)


def names_request(names: tuple[str, ...], request: str) -> bool:
    """Whether a constraint's or a config's `requests` include this one, which may be "request/alternative"."""
    return not names or request in names or request.partition("/")[0] in names


class ClaimSpec(Struct, frozen=True, cache_hash=True):
    """A claim's `spec.devices`, without its `config`."""

    requests: Annotated[tuple[Request, ...], Meta(max_length=MOST_RESULTS)] = ()
    constraints: tuple[Constraint, ...] = ()

    def asks(self) -> Iterator[tuple[str, Ask]]:
        return (alternative for request in self.requests for alternative in request.alternatives)


# What is allocated


class Result(Struct, frozen=True, rename="camel"):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = field(name="shareID", default=None)
    consumed_capacity: dict[str, _Quantity] = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for quantity in self.consumed_capacity.values():
            parse_quantity(quantity)


class _Results(Struct, frozen=True):
    results: tuple[Result, ...] = ()


class Allocation(Struct, frozen=True, rename="camel"):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


class Consumer(Struct, frozen=True):
    resource: str = ""
    uid: str = ""


class _Condition(Struct, frozen=True):
    type: str = ""
    status: str = ""


class _DeviceStatus(Struct, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str | None = field(name="shareID", default=None)
    conditions: tuple[_Condition, ...] | None = None


class ClaimStatus(Struct, frozen=True, rename="camel"):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[_DeviceStatus, ...] = ()

    def true_conditions(self, result: Result) -> set[str]:
        """What the driver has reported of one of the allocated devices."""
        device = result.driver, result.pool, result.device, result.share_id
        reports = (each for each in self.devices if (each.driver, each.pool, each.device, each.share_id) == device)
        return {condition.type for each in reports for condition in each.conditions or () if condition.status == "True"}


class ResourceClaim:
    """A ResourceClaim. One whose spec cannot be read has a `problem`, but its allocation counts all the same."""

    __slots__ = ("key", "obj", "problem", "spec", "status")

    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.key = f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"
        self.spec, self.status, self.problem = ClaimSpec(), ClaimStatus(), ""
        try:
            self.status = read(obj.get("status") or {}, ClaimStatus, "status")
            self.spec = read(read(obj.get("spec") or {}, _HasDevices, "spec").devices, ClaimSpec, "spec.devices")
        except InputError as error:
            self.problem = f"cannot be read: {error}"

    @property
    def has_finalizer(self) -> bool:
        return FINALIZER in (self.obj["metadata"].get("finalizers") or ())

    @property
    def ends_with_its_pods(self) -> bool:
        """Whether the claim controller will clear the allocation once the pods that it is reserved for have gone."""
        consumers = self.status.reserved_for
        return self.has_finalizer and bool(consumers) and all(each.resource == "pods" for each in consumers)

    def is_reserved_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.status.reserved_for)

    def is_owned_by(self, uid: str) -> bool:
        return any(owner.get("uid") == uid for owner in self.obj["metadata"].get("ownerReferences") or ())


class _HasDevices(Struct):
    devices: dict[str, Any] = {}


def claims_of(pod: Object) -> Iterator[tuple[str, str]]:
    """The key of each of a pod's claims, and the name of the template that it is made from, if any.

    The key is empty while the claim controller has yet to make the claim.
    """
    statuses = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    made, seen = {each.get("name"): each.get("resourceClaimName") for each in statuses}, set()
    for entry in pod["spec"].get("resourceClaims") or ():
        name = entry.get("resourceClaimName") or made.get(entry.get("name"))
        template = "" if entry.get("resourceClaimName") else entry.get("resourceClaimTemplateName") or "?"
        if name and name not in seen:
            seen.add(name)
            yield f"{pod['metadata']['namespace']}/{name}", template
        elif not name and entry.get("name") not in made:  # An entry without a name says that no claim is needed.
            yield "", template


# What is offered


class DeviceClass(Struct, frozen=True, rename="camel"):
    """A DeviceClass's spec."""

    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


class Attribute(Struct, frozen=True):
    integer: int | None = field(name="int", default=None)
    truth: bool | None = field(name="bool", default=None)
    string: str | None = None
    version: str | None = None

    @property
    def value(self) -> int | bool | str | None:
        """None for an attribute of a type that is not served, such as a list. The device counts as lacking it."""
        return next((each for each in msgspec.structs.astuple(self) if each is not None), None)


class DeviceTaint(Struct, frozen=True):
    key: str
    effect: str
    value: str = ""


class _DeviceNames(Struct, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class TaintRule(Struct, frozen=True, rename="camel"):
    """A DeviceTaintRule's spec. An empty selector covers every device, and a missing one none."""

    taint: DeviceTaint
    device_selector: _DeviceNames | None = None

    def covers(self, *names: str) -> bool:
        """Takes a device's driver, pool and name."""
        wanted = msgspec.structs.astuple(self.device_selector) if self.device_selector else ()
        return bool(wanted) and all(each in (None, name) for each, name in zip(wanted, names, strict=True))


class _Range(Struct, frozen=True):
    min: _Quantity
    max: _Quantity | None = None
    step: _Quantity | None = None


class _RequestPolicy(Struct, frozen=True, rename="camel"):
    default: _Quantity | None = None
    valid_values: tuple[_Quantity, ...] = ()
    valid_range: _Range | None = None


class Capacity(Struct, frozen=True, rename="camel"):
    """A device's capacity, or a counter."""

    value: _Quantity
    request_policy: _RequestPolicy | None = None

    def __post_init__(self) -> None:
        policy = self.request_policy or _RequestPolicy()
        limits = msgspec.structs.astuple(policy.valid_range) if policy.valid_range else ()
        for quantity in (self.value, policy.default, *policy.valid_values, *limits):
            parse_quantity(quantity or 0)

    def consumed_by(self, requested: _Quantity | None) -> int | None:
        """The thousandths that a request takes of a device which several claims share; None if it is not allowed."""
        policy = self.request_policy or _RequestPolicy()
        if requested is None:
            return thousandths(self.value if policy.default is None else policy.default)
        amount = thousandths(requested)
        if policy.valid_values:
            return min((valid for valid in map(thousandths, policy.valid_values) if valid >= amount), default=None)
        if not (allowed := policy.valid_range):
            return amount
        least, step = thousandths(allowed.min), max(thousandths(allowed.step or 0), 1)
        amount = least + -(-max(amount - least, 0) // step) * step
        return amount if allowed.max is None or amount <= thousandths(allowed.max) else None


class Counters(Struct, frozen=True, rename="camel"):
    """An entry of `sharedCounters`, which has a `name`, or of `consumesCounters`, which has a `counter_set`."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, Capacity] = {}


class _Placed(Struct, frozen=True, rename="camel", kw_only=True):
    node_name: str | None = None
    node_selector: NodeSelector | None = None

    @property
    def reach(self) -> Reach:
        return self.node_name or (self.node_selector.reach if self.node_selector else None)


class DeviceSpec(_Placed, frozen=True, rename="camel"):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[Counters, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool | None = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool | None = None
    node_allocatable_resources: dict[str, Any] = {}


class _Pool(Struct, frozen=True, rename="camel"):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class Slice(_Placed, frozen=True, rename="camel"):
    """A ResourceSlice's spec."""

    driver: str
    pool: _Pool
    per_device_node_selection: bool | None = None
    devices: tuple[DeviceSpec, ...] = ()
    shared_counters: tuple[Counters, ...] = ()

    @property
    def pool_key(self) -> str:
        return f"{self.driver}/{self.pool.name}"
