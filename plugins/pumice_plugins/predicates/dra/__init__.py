"""Dynamic resource allocation: devices for the pods that have ResourceClaims.

Devices count twice. In sums, each DeviceClass is a resource that nodes offer and pods request, so that quota, shares,
reservations and the search for victims treat it like any other. The sums never refuse what could fit. The filter then
says exactly whether a node's devices meet a pod's claims.

Reading      `objects`, `inventory` and `cel` read what there is, and `needs` what a pod asks for.
Deciding     `holdings` knows what is taken, `allocator` searches one node, `fitting` judges all, `assigning` chooses.
             `offering` makes the sums, and `filtering` is the filter.
Writing      `writer`, `allocations` and, for extended resources, `extended`.
             Nothing is written until a whole gang has its nodes.
"""

from collections import Counter
from collections.abc import Sequence

from pumice.api import (
    Device,
    DeviceNeeds,
    InputError,
    IntArray,
    Kind,
    Node,
    Nodes,
    Object,
    Reason,
    Session,
    Task,
    kinds,
)
from pumice_plugins.matching.devices import DevicePreference
from pumice_plugins.predicates.dra import extended
from pumice_plugins.predicates.dra.allocations import devices_in
from pumice_plugins.predicates.dra.assigning import Assigner
from pumice_plugins.predicates.dra.filtering import ClaimFilter
from pumice_plugins.predicates.dra.fitting import Fitting
from pumice_plugins.predicates.dra.holdings import Allocated, Holdings
from pumice_plugins.predicates.dra.inventory import ANY_NODE, Inventory
from pumice_plugins.predicates.dra.needs import Need, Needs, classes_of, least_devices, resource_of, with_charges
from pumice_plugins.predicates.dra.objects import Allocation, ClaimSpec, ResourceClaim, claims_of
from pumice_plugins.predicates.dra.offering import Offering
from pumice_plugins.predicates.dra.writer import RESEND_SECONDS, ClaimWriter

KINDS = (kinds.DEVICE_CLASS, kinds.DEVICE_TAINT_RULE, kinds.RESOURCE_SLICE, kinds.RESOURCE_CLAIM)
NEEDS = (
    *((kinds.RESOURCE_CLAIM, verb) for verb in ("create", "patch", "patch status", "patch binding")),
    (kinds.POD, "patch status"),
)

_CLASSES = "device classes"


class Dra:
    """The part of `predicates` that serves resource claims. It is made when the first DRA object or claim is seen."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._claims: dict[str, ResourceClaim] = {}
        self._users: dict[str, set[str]] = {}
        """For each claim that pods name, the UIDs of up to two of them."""
        self._inventory = inventory = Inventory()
        self._holdings = holdings = Holdings(inventory)
        self._fitting = fitting = Fitting(inventory, holdings)
        self.filter = ClaimFilter(inventory, holdings, fitting)
        self._offering = Offering(session, inventory)
        self._assigner = Assigner(holdings, fitting)
        self._writer = ClaimWriter(session, self._claims, inventory, holdings, fitting, self._set_allocation)
        self._extended_writer = extended.ExtendedWriter(session)
        self._extended: dict[str, str] = {}
        """The class behind each extended resource."""
        for task in session.tasks.values():
            if task.devices and task.node:
                self.count(task, 1)

    def changed(self, kind: Kind, obj: Object, *, gone: bool) -> None:
        session, meta = self._session, obj["metadata"]
        try:
            if kind is kinds.RESOURCE_CLAIM:
                self._read_claim(f"{meta['namespace']}/{meta['name']}", None if gone else obj)
            elif kind is kinds.DEVICE_CLASS:
                self._inventory_changed(_CLASSES, {ANY_NODE})
                self._read_class(meta["name"], None if gone else obj)
            elif kind is kinds.DEVICE_TAINT_RULE:
                self._inventory_changed("", set())
                self._inventory.set_taint_rule(meta["name"], None if gone else obj)
            else:
                self._inventory_changed(*self._inventory.remove_slice(meta["name"]))
                if not gone:
                    self._inventory_changed(*self._inventory.add_slice(meta["name"], obj))
        except InputError as error:
            session.warn(obj, "Invalid", str(error))

    def count(self, task: Task, sign: int) -> None:
        for key in self._holdings.count(task, sign):
            if sign < 0 and key in self._holdings.allocated:
                self._writer.suspect(key)

    def begin_cycle(self) -> None:
        self._offering.make(self._extended)
        self._assigner.begin_cycle()
        self._writer.begin_cycle()
        self._extended_writer.begin_cycle()

    def read(self, task: Task) -> DeviceNeeds | None:
        """What the pod asks for. Its request has the devices of its own claims; shared ones are charged as assigned."""
        backed = sorted(resource for resource in task.request if resource in self._extended)
        recorded = extended.recorded_key(task.pod)
        if not (task.resource_claims or backed or recorded):
            return None
        needs, problems, topics, least = [], [], [_CLASSES], Counter[str]()
        held: list[tuple[Need, Sequence[Device]]] = []
        keys, is_bound = list(claims_of(task.pod)), bool(task.pod["spec"].get("nodeName"))
        is_stand_in = "resourceVersion" not in task.pod["metadata"]
        for key, template in (*keys, *([(recorded, "")] if recorded and is_bound else ())):
            claim = self._claim_to_be(task, template) if is_stand_in and template else self._claims.get(key)
            allocated = self._holdings.allocated.get(key)
            spec = claim.spec if claim else ClaimSpec()
            is_own = bool(template) or bool(claim and not (allocated or is_stand_in) and self._is_only_user(task, key))
            needs.append(Need(spec, is_own, key if allocated or not is_own else "", bool(allocated)))
            problems.append(self._problem(task, key, template, claim))
            topics.append(f"claim {key}")
            if allocated:
                held.append((needs[-1], allocated.devices))
                topics += [device.name.rpartition("/")[0] for device in allocated.devices]
            if is_own:
                least += least_devices(spec) & self._offered(spec, allocated) if allocated else least_devices(spec)
        if len(backed) > extended.MOST_RESOURCES:
            problems.append(f"Pumice serves at most {extended.MOST_RESOURCES} of a pod's resources from DeviceClasses")
        choices = []
        for resources in () if is_bound else extended.sets_of(backed[: extended.MOST_RESOURCES]):
            spec, _ = extended.claim_for(task.pod, {resource: self._extended[resource] for resource in resources})
            is_allocated = (key := extended.claim_key(task, spec)) in self._holdings.allocated
            choices.append((resources, Need(spec, True, key if is_allocated else "", is_allocated)))
            topics.append(f"claim {key}")
        request = {resource_of(name): count for name, count in least.items()}
        has_alternatives = any(len(each.first_available) > 1 for need in needs for each in need.spec.requests)
        problem, merits = next(filter(None, problems), ""), self._merits if has_alternatives else None
        classes = tuple((resource, self._extended[resource]) for resource in backed)
        unmet = (need.spec for need in needs if not need.is_allocated)
        wanted = {resource_of(name) for spec in unmet for name in classes_of(spec).values()}
        others = tuple(sorted(wanted - request.keys()))
        details = Needs(tuple(needs), problem, classes, tuple(choices), recorded, merits=merits, unrequested=others)
        return DeviceNeeds(details, request, tuple(with_charges(held, request)), tuple(topics))

    def refusal(self, task: Task) -> Reason | None:
        """What keeps the pod from every node."""
        needs = Needs.of(task)
        return Reason(needs.problem, "ResourceClaims", permanent=True) if needs and needs.problem else None

    def _merits(self, needs: DevicePreference, nodes: Nodes) -> IntArray:
        assert isinstance(needs, Needs)
        return self._fitting.merits(
            tuple(each.spec for each in needs.claims if each.key not in self._holdings.of), nodes
        )

    def assign(self, task: Task, node: Node, preferred: Sequence[Device]) -> list[Device] | Reason | None:
        needs = Needs.of(task)
        return self._assigner.assign(task, needs, node, self._session.nodes, preferred) if needs else None

    def prepare(self, task: Task, node: Node) -> Reason | None:
        """Have the pod's claims allocated and reserved for it; None once they all are."""
        keys, needs = list(claims_of(task.pod)), Needs.of(task)
        problems = (self._problem(task, key, template, self._claims.get(key)) for key, template in keys)
        if problem := next(filter(None, problems), ""):
            return Reason(problem, "ResourceClaims", permanent=True)
        if needs and (needs.extended or needs.extended_key):
            if isinstance(key := self._prepare_extended(task, needs, node), Reason):
                return key
            keys += [(key, "")] if key else []
        reasons = [self._writer.prepare(self._claims[key], task, node) for key, _ in keys]
        return min(filter(None, reasons), key=lambda reason: not reason.permanent, default=None)

    def _prepare_extended(self, task: Task, needs: Needs, node: Node) -> str | Reason:
        """The key of the claim that the pod needs here, once that exists and the pod names it; empty for none."""
        resources, need = needs.extended_on(node) or (frozenset(), None)
        key, old = extended.claim_key(task, need.spec) if need else "", self._claims.get(needs.extended_key)
        if old and old.key != key and old.is_reserved_for(task.uid):
            self._writer.release(old, {task.uid})
            message = f"waiting for ResourceClaim {old.key}, which was for another node, to be released"
            return Reason(message, "ResourceClaims", retry_after=RESEND_SECONDS)
        if need and key not in self._claims:
            return self._extended_writer.create(task, key, need.spec)
        if need and not ((claim := self._claims[key]).is_owned_by(task.uid) and claim.spec == need.spec):
            return Reason(f"ResourceClaim {key} was not made for this pod", "ResourceClaims", permanent=True)
        if key != needs.extended_key:
            classes = {resource: name for resource, name in needs.backed if resource in resources}
            return self._extended_writer.record(task, key, extended.claim_for(task.pod, classes)[1])
        return key

    def _is_only_user(self, task: Task, key: str) -> bool:
        """Whether no other pod names this claim. Its devices are then as sure to be taken as those of a template."""
        before = {uid for uid in self._users.get(key, ()) if uid in self._session.tasks}
        self._users[key] = users = before if len(before) > 1 else before | {task.uid}
        if len(before) == 1 < len(users):
            self._session.reread_devices(f"claim {key}")
        return len(users) == 1

    def _claim_to_be(self, task: Task, template: str) -> ResourceClaim | None:
        """What the template will give to a pod that does not exist yet."""
        obj = self._session.objects(kinds.RESOURCE_CLAIM_TEMPLATE).get(f"{task.namespace}/{template}")
        meta = {"namespace": task.namespace, "name": template, "ownerReferences": [{"uid": task.uid}]}
        return ResourceClaim({"metadata": meta, "spec": (obj.get("spec") or {}).get("spec")}) if obj else None

    def _problem(self, task: Task, key: str, template: str, claim: ResourceClaim | None) -> str:
        if not (key or claim):
            return f"no ResourceClaim has been made yet from the template {template}; check that it exists"
        if claim is None:
            problem = "does not exist"
        elif template and not claim.is_owned_by(task.uid):
            problem = "was not made for this pod"
        elif claim.obj["metadata"].get("deletionTimestamp"):
            problem = "is being deleted"
        elif claim.status.allocation:
            problem = ""
        else:
            problems = (self._inventory.problem(ask) for _, ask in claim.spec.asks())
            problem = claim.problem or next(filter(None, problems), "")
        # The pods of one template get the same words, so that they can share one turn.
        subject = f"its ResourceClaim from the template {template}" if template else f"ResourceClaim {key}"
        return problem and f"{subject} {problem}"

    def _offered(self, spec: ClaimSpec, allocated: Allocated) -> Counter[str]:
        """How many of an allocation's devices are still among what their node offers of each class."""
        classes = classes_of(spec)
        named = ((device.name, classes.get(device.request, "")) for device in allocated.devices)
        return Counter(class_name for name, class_name in named if self._inventory.may_be_in(name, class_name))

    def _read_class(self, name: str, obj: Object | None) -> None:
        try:
            self._inventory.set_class(name, obj)
        finally:
            objects = self._session.objects(kinds.DEVICE_CLASS)
            self._extended = extended.classes_by_resource(
                {n: objects[n] for n in self._inventory.classes if n in objects}
            )
            self._session.add_device_resources(list(self._extended))

    def _read_claim(self, key: str, obj: Object | None) -> None:
        old = self._claims.pop(key, None)
        if obj:
            self._claims[key] = ResourceClaim(obj)
        else:
            self._users.pop(key, None)
        if not (old and obj and old.obj["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]):
            self._writer.note_change(key)
            claim = self._claims.get(key)
            allocation = claim.status.allocation if claim else None
            self._set_allocation(key, allocation, is_lasting=not (claim and claim.ends_with_its_pods))

    def _set_allocation(self, key: str, allocation: Allocation | None, *, is_lasting: bool = False) -> None:
        allocated = None
        if allocation:
            reach = allocation.node_selector.reach if allocation.node_selector else None
            allocated = Allocated(devices_in(key, allocation), reach, is_lasting)
        was_firm = key in self._holdings.of and self._holdings.of[key].is_firm
        self._holdings.set_allocated(key, allocated)
        self._session.reread_devices(f"claim {key}")
        if was_firm and not (key in self._holdings.of and self._holdings.of[key].is_firm):
            self._session.wake()

    def _inventory_changed(self, topic: str, places: set[str]) -> None:
        self._offering.note_change(places)
        self._fitting.forget()
        self._session.reread_devices(topic)
        self._session.wake()
