from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Hook(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HOOK_UNSPECIFIED: _ClassVar[Hook]
    HOOK_FILTER: _ClassVar[Hook]
    HOOK_SCORE: _ClassVar[Hook]
    HOOK_QUEUE_LINEAGE: _ClassVar[Hook]
    HOOK_QUEUE_ORDER: _ClassVar[Hook]
    HOOK_JOB_ORDER: _ClassVar[Hook]
    HOOK_TASK_ORDER: _ClassVar[Hook]
    HOOK_QUEUE_ORDER_REASON: _ClassVar[Hook]
    HOOK_JOB_ORDER_REASON: _ClassVar[Hook]
    HOOK_JOB_TRAITS: _ClassVar[Hook]
    HOOK_JOB_ENQUEUEABLE: _ClassVar[Hook]
    HOOK_JOB_VALID: _ClassVar[Hook]
    HOOK_JOB_READY: _ClassVar[Hook]
    HOOK_JOB_PIPELINED: _ClassVar[Hook]
    HOOK_QUEUE_OVERUSED: _ClassVar[Hook]
    HOOK_ALLOCATABLE: _ClassVar[Hook]
    HOOK_FILTER_TASK: _ClassVar[Hook]
    HOOK_BEFORE_BIND: _ClassVar[Hook]
    HOOK_JOB_PATIENCE: _ClassVar[Hook]
    HOOK_JOB_STARVING: _ClassVar[Hook]
    HOOK_MAY_RECLAIM: _ClassVar[Hook]
    HOOK_MAY_GRANT: _ClassVar[Hook]
    HOOK_GRANT_VICTIM: _ClassVar[Hook]
    HOOK_PROTECT_VICTIM: _ClassVar[Hook]
    HOOK_CAN_SPARE: _ClassVar[Hook]
    HOOK_VICTIM_ORDER: _ClassVar[Hook]
    HOOK_VICTIM_QUEUE_ORDER: _ClassVar[Hook]
    HOOK_QUEUE_SHARE: _ClassVar[Hook]
    HOOK_MAY_SHIELD: _ClassVar[Hook]
    HOOK_WORKLOAD_ALLOCATABLE: _ClassVar[Hook]
    HOOK_POOL_SIZES: _ClassVar[Hook]
    HOOK_BEST_NODE: _ClassVar[Hook]
    HOOK_TASK_GROUPS: _ClassVar[Hook]
    HOOK_TASK_DOMAINS: _ClassVar[Hook]
    HOOK_BIND_ANNOTATIONS: _ClassVar[Hook]
    HOOK_SESSION_OPEN: _ClassVar[Hook]
    HOOK_SESSION_CLOSE: _ClassVar[Hook]
    HOOK_JOB_ENQUEUED: _ClassVar[Hook]
    HOOK_TASKS_PLACED: _ClassVar[Hook]
    HOOK_TASKS_EVICTED: _ClassVar[Hook]

class TaskState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TASK_STATE_UNSPECIFIED: _ClassVar[TaskState]
    TASK_STATE_GATED: _ClassVar[TaskState]
    TASK_STATE_PENDING: _ClassVar[TaskState]
    TASK_STATE_CLAIMED: _ClassVar[TaskState]
    TASK_STATE_BINDING: _ClassVar[TaskState]
    TASK_STATE_RUNNING: _ClassVar[TaskState]
    TASK_STATE_LEAVING: _ClassVar[TaskState]
    TASK_STATE_SUCCEEDED: _ClassVar[TaskState]
    TASK_STATE_FAILED: _ClassVar[TaskState]

class Scope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCOPE_UNSPECIFIED: _ClassVar[Scope]
    SCOPE_NODE: _ClassVar[Scope]
    SCOPE_NODE_ROOM: _ClassVar[Scope]
    SCOPE_NODE_SPEC: _ClassVar[Scope]
HOOK_UNSPECIFIED: Hook
HOOK_FILTER: Hook
HOOK_SCORE: Hook
HOOK_QUEUE_LINEAGE: Hook
HOOK_QUEUE_ORDER: Hook
HOOK_JOB_ORDER: Hook
HOOK_TASK_ORDER: Hook
HOOK_QUEUE_ORDER_REASON: Hook
HOOK_JOB_ORDER_REASON: Hook
HOOK_JOB_TRAITS: Hook
HOOK_JOB_ENQUEUEABLE: Hook
HOOK_JOB_VALID: Hook
HOOK_JOB_READY: Hook
HOOK_JOB_PIPELINED: Hook
HOOK_QUEUE_OVERUSED: Hook
HOOK_ALLOCATABLE: Hook
HOOK_FILTER_TASK: Hook
HOOK_BEFORE_BIND: Hook
HOOK_JOB_PATIENCE: Hook
HOOK_JOB_STARVING: Hook
HOOK_MAY_RECLAIM: Hook
HOOK_MAY_GRANT: Hook
HOOK_GRANT_VICTIM: Hook
HOOK_PROTECT_VICTIM: Hook
HOOK_CAN_SPARE: Hook
HOOK_VICTIM_ORDER: Hook
HOOK_VICTIM_QUEUE_ORDER: Hook
HOOK_QUEUE_SHARE: Hook
HOOK_MAY_SHIELD: Hook
HOOK_WORKLOAD_ALLOCATABLE: Hook
HOOK_POOL_SIZES: Hook
HOOK_BEST_NODE: Hook
HOOK_TASK_GROUPS: Hook
HOOK_TASK_DOMAINS: Hook
HOOK_BIND_ANNOTATIONS: Hook
HOOK_SESSION_OPEN: Hook
HOOK_SESSION_CLOSE: Hook
HOOK_JOB_ENQUEUED: Hook
HOOK_TASKS_PLACED: Hook
HOOK_TASKS_EVICTED: Hook
TASK_STATE_UNSPECIFIED: TaskState
TASK_STATE_GATED: TaskState
TASK_STATE_PENDING: TaskState
TASK_STATE_CLAIMED: TaskState
TASK_STATE_BINDING: TaskState
TASK_STATE_RUNNING: TaskState
TASK_STATE_LEAVING: TaskState
TASK_STATE_SUCCEEDED: TaskState
TASK_STATE_FAILED: TaskState
SCOPE_UNSPECIFIED: Scope
SCOPE_NODE: Scope
SCOPE_NODE_ROOM: Scope
SCOPE_NODE_SPEC: Scope

class HandshakeRequest(_message.Message):
    __slots__ = ("session", "replaces", "arguments_json")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    session: str
    replaces: str
    arguments_json: str
    def __init__(self, session: _Optional[str] = ..., replaces: _Optional[str] = ..., arguments_json: _Optional[str] = ...) -> None: ...

class HandshakeResponse(_message.Message):
    __slots__ = ("hooks", "whole_cluster", "watches", "scores_need_feasible", "treats_alike", "reserved_tasks", "filter_task_per_pod", "managed_pods")
    HOOKS_FIELD_NUMBER: _ClassVar[int]
    WHOLE_CLUSTER_FIELD_NUMBER: _ClassVar[int]
    WATCHES_FIELD_NUMBER: _ClassVar[int]
    SCORES_NEED_FEASIBLE_FIELD_NUMBER: _ClassVar[int]
    TREATS_ALIKE_FIELD_NUMBER: _ClassVar[int]
    RESERVED_TASKS_FIELD_NUMBER: _ClassVar[int]
    FILTER_TASK_PER_POD_FIELD_NUMBER: _ClassVar[int]
    MANAGED_PODS_FIELD_NUMBER: _ClassVar[int]
    hooks: _containers.RepeatedScalarFieldContainer[Hook]
    whole_cluster: bool
    watches: _containers.RepeatedCompositeFieldContainer[Kind]
    scores_need_feasible: bool
    treats_alike: bool
    reserved_tasks: bool
    filter_task_per_pod: bool
    managed_pods: ManagedPods
    def __init__(self, hooks: _Optional[_Iterable[_Union[Hook, str]]] = ..., whole_cluster: bool = ..., watches: _Optional[_Iterable[_Union[Kind, _Mapping]]] = ..., scores_need_feasible: bool = ..., treats_alike: bool = ..., reserved_tasks: bool = ..., filter_task_per_pod: bool = ..., managed_pods: _Optional[_Union[ManagedPods, _Mapping]] = ...) -> None: ...

class ManagedPods(_message.Message):
    __slots__ = ("resources", "labels", "annotations")
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    resources: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.RepeatedScalarFieldContainer[str]
    annotations: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, resources: _Optional[_Iterable[str]] = ..., labels: _Optional[_Iterable[str]] = ..., annotations: _Optional[_Iterable[str]] = ...) -> None: ...

class Kind(_message.Message):
    __slots__ = ("group", "name", "plural", "versions", "namespaced")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PLURAL_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    NAMESPACED_FIELD_NUMBER: _ClassVar[int]
    group: str
    name: str
    plural: str
    versions: _containers.RepeatedScalarFieldContainer[str]
    namespaced: bool
    def __init__(self, group: _Optional[str] = ..., name: _Optional[str] = ..., plural: _Optional[str] = ..., versions: _Optional[_Iterable[str]] = ..., namespaced: bool = ...) -> None: ...

class State(_message.Message):
    __slots__ = ("session", "now", "nodes", "removed_nodes", "usage", "objects", "refreshed", "jobs", "tasks", "queues", "moves", "removed_tasks", "removed_jobs", "removed_queues", "fresh_tasks", "stale_tasks")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_NODES_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    REFRESHED_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    MOVES_FIELD_NUMBER: _ClassVar[int]
    REMOVED_TASKS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_JOBS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_QUEUES_FIELD_NUMBER: _ClassVar[int]
    FRESH_TASKS_FIELD_NUMBER: _ClassVar[int]
    STALE_TASKS_FIELD_NUMBER: _ClassVar[int]
    session: str
    now: float
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    removed_nodes: _containers.RepeatedScalarFieldContainer[int]
    usage: _containers.RepeatedCompositeFieldContainer[Usage]
    objects: _containers.RepeatedCompositeFieldContainer[WatchedObject]
    refreshed: bool
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    queues: _containers.RepeatedCompositeFieldContainer[Queue]
    moves: _containers.RepeatedCompositeFieldContainer[Move]
    removed_tasks: _containers.RepeatedScalarFieldContainer[str]
    removed_jobs: _containers.RepeatedScalarFieldContainer[str]
    removed_queues: _containers.RepeatedScalarFieldContainer[str]
    fresh_tasks: _containers.RepeatedScalarFieldContainer[str]
    stale_tasks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, session: _Optional[str] = ..., now: _Optional[float] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., removed_nodes: _Optional[_Iterable[int]] = ..., usage: _Optional[_Iterable[_Union[Usage, _Mapping]]] = ..., objects: _Optional[_Iterable[_Union[WatchedObject, _Mapping]]] = ..., refreshed: bool = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., queues: _Optional[_Iterable[_Union[Queue, _Mapping]]] = ..., moves: _Optional[_Iterable[_Union[Move, _Mapping]]] = ..., removed_tasks: _Optional[_Iterable[str]] = ..., removed_jobs: _Optional[_Iterable[str]] = ..., removed_queues: _Optional[_Iterable[str]] = ..., fresh_tasks: _Optional[_Iterable[str]] = ..., stale_tasks: _Optional[_Iterable[str]] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("id", "name", "labels", "annotations", "taints", "unschedulable", "allocatable", "images", "declared_features")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AllocatableEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ImagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    UNSCHEDULABLE_FIELD_NUMBER: _ClassVar[int]
    ALLOCATABLE_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    DECLARED_FEATURES_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    taints: _containers.RepeatedCompositeFieldContainer[Taint]
    unschedulable: bool
    allocatable: _containers.ScalarMap[str, int]
    images: _containers.ScalarMap[str, int]
    declared_features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[Taint, _Mapping]]] = ..., unschedulable: bool = ..., allocatable: _Optional[_Mapping[str, int]] = ..., images: _Optional[_Mapping[str, int]] = ..., declared_features: _Optional[_Iterable[str]] = ...) -> None: ...

class Taint(_message.Message):
    __slots__ = ("key", "value", "effect")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: str
    effect: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., effect: _Optional[str] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("node", "free")
    class FreeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NODE_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    node: int
    free: _containers.ScalarMap[str, int]
    def __init__(self, node: _Optional[int] = ..., free: _Optional[_Mapping[str, int]] = ...) -> None: ...

class WatchedObject(_message.Message):
    __slots__ = ("kind", "key", "json")
    KIND_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    kind: int
    key: str
    json: bytes
    def __init__(self, kind: _Optional[int] = ..., key: _Optional[str] = ..., json: _Optional[bytes] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("uid", "namespace", "name", "request", "labels", "annotations", "role", "subgroup", "priority", "priority_class", "preemptable", "may_preempt", "created", "started_at", "state", "node", "job", "queue_name", "pod", "reserved")
    class RequestEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    UID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    SUBGROUP_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASS_FIELD_NUMBER: _ClassVar[int]
    PREEMPTABLE_FIELD_NUMBER: _ClassVar[int]
    MAY_PREEMPT_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    QUEUE_NAME_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    RESERVED_FIELD_NUMBER: _ClassVar[int]
    uid: str
    namespace: str
    name: str
    request: _containers.ScalarMap[str, int]
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    role: str
    subgroup: _containers.RepeatedScalarFieldContainer[str]
    priority: int
    priority_class: str
    preemptable: bool
    may_preempt: bool
    created: float
    started_at: float
    state: TaskState
    node: str
    job: str
    queue_name: str
    pod: bytes
    reserved: bool
    def __init__(self, uid: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., request: _Optional[_Mapping[str, int]] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ..., role: _Optional[str] = ..., subgroup: _Optional[_Iterable[str]] = ..., priority: _Optional[int] = ..., priority_class: _Optional[str] = ..., preemptable: bool = ..., may_preempt: bool = ..., created: _Optional[float] = ..., started_at: _Optional[float] = ..., state: _Optional[_Union[TaskState, str]] = ..., node: _Optional[str] = ..., job: _Optional[str] = ..., queue_name: _Optional[str] = ..., pod: _Optional[bytes] = ..., reserved: bool = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("uid", "state", "node", "started_at", "pod")
    UID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    uid: str
    state: TaskState
    node: str
    started_at: float
    pod: bytes
    def __init__(self, uid: _Optional[str] = ..., state: _Optional[_Union[TaskState, str]] = ..., node: _Optional[str] = ..., started_at: _Optional[float] = ..., pod: _Optional[bytes] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "namespace", "name", "uid", "queue", "priority", "created", "labels", "annotations", "min_member", "min_roles", "min_resources", "preemptable", "may_preempt", "admitted", "was_whole", "waiting_since", "is_workload", "topology", "allocated", "members", "pending", "started_at", "local_queue", "volcano_queue")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MinRolesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class MinResourcesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class AllocatedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    MIN_MEMBER_FIELD_NUMBER: _ClassVar[int]
    MIN_ROLES_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    PREEMPTABLE_FIELD_NUMBER: _ClassVar[int]
    MAY_PREEMPT_FIELD_NUMBER: _ClassVar[int]
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    WAS_WHOLE_FIELD_NUMBER: _ClassVar[int]
    WAITING_SINCE_FIELD_NUMBER: _ClassVar[int]
    IS_WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    ALLOCATED_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    LOCAL_QUEUE_FIELD_NUMBER: _ClassVar[int]
    VOLCANO_QUEUE_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    name: str
    uid: str
    queue: str
    priority: int
    created: float
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    min_member: int
    min_roles: _containers.ScalarMap[str, int]
    min_resources: _containers.ScalarMap[str, int]
    preemptable: bool
    may_preempt: bool
    admitted: bool
    was_whole: bool
    waiting_since: float
    is_workload: bool
    topology: bytes
    allocated: _containers.ScalarMap[str, int]
    members: int
    pending: int
    started_at: float
    local_queue: str
    volcano_queue: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., uid: _Optional[str] = ..., queue: _Optional[str] = ..., priority: _Optional[int] = ..., created: _Optional[float] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ..., min_member: _Optional[int] = ..., min_roles: _Optional[_Mapping[str, int]] = ..., min_resources: _Optional[_Mapping[str, int]] = ..., preemptable: bool = ..., may_preempt: bool = ..., admitted: bool = ..., was_whole: bool = ..., waiting_since: _Optional[float] = ..., is_workload: bool = ..., topology: _Optional[bytes] = ..., allocated: _Optional[_Mapping[str, int]] = ..., members: _Optional[int] = ..., pending: _Optional[int] = ..., started_at: _Optional[float] = ..., local_queue: _Optional[str] = ..., volcano_queue: _Optional[str] = ...) -> None: ...

class Queue(_message.Message):
    __slots__ = ("id", "name", "kind", "parent", "exists", "open", "created", "labels", "annotations", "weight", "priority", "reclaimable", "deserved", "guarantee", "capability", "allocated", "requested", "problem", "misplaced", "affinity")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DeservedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class GuaranteeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class CapabilityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class AllocatedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class RequestedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    EXISTS_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    RECLAIMABLE_FIELD_NUMBER: _ClassVar[int]
    DESERVED_FIELD_NUMBER: _ClassVar[int]
    GUARANTEE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    ALLOCATED_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    MISPLACED_FIELD_NUMBER: _ClassVar[int]
    AFFINITY_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    kind: str
    parent: str
    exists: bool
    open: bool
    created: float
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    weight: float
    priority: int
    reclaimable: bool
    deserved: _containers.ScalarMap[str, int]
    guarantee: _containers.ScalarMap[str, int]
    capability: _containers.ScalarMap[str, int]
    allocated: _containers.ScalarMap[str, int]
    requested: _containers.ScalarMap[str, int]
    problem: str
    misplaced: str
    affinity: bytes
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., kind: _Optional[str] = ..., parent: _Optional[str] = ..., exists: bool = ..., open: bool = ..., created: _Optional[float] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ..., weight: _Optional[float] = ..., priority: _Optional[int] = ..., reclaimable: bool = ..., deserved: _Optional[_Mapping[str, int]] = ..., guarantee: _Optional[_Mapping[str, int]] = ..., capability: _Optional[_Mapping[str, int]] = ..., allocated: _Optional[_Mapping[str, int]] = ..., requested: _Optional[_Mapping[str, int]] = ..., problem: _Optional[str] = ..., misplaced: _Optional[str] = ..., affinity: _Optional[bytes] = ...) -> None: ...

class Reason(_message.Message):
    __slots__ = ("message", "code", "numbers", "queue", "resources", "permanent", "retry_after", "until")
    class NumbersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    PERMANENT_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    message: str
    code: str
    numbers: _containers.ScalarMap[str, int]
    queue: str
    resources: _containers.RepeatedScalarFieldContainer[str]
    permanent: bool
    retry_after: float
    until: str
    def __init__(self, message: _Optional[str] = ..., code: _Optional[str] = ..., numbers: _Optional[_Mapping[str, int]] = ..., queue: _Optional[str] = ..., resources: _Optional[_Iterable[str]] = ..., permanent: bool = ..., retry_after: _Optional[float] = ..., until: _Optional[str] = ...) -> None: ...

class Effects(_message.Message):
    __slots__ = ("refresh", "wake", "wake_at", "warnings", "faults")
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    WAKE_FIELD_NUMBER: _ClassVar[int]
    WAKE_AT_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    refresh: bool
    wake: _containers.RepeatedScalarFieldContainer[str]
    wake_at: _containers.RepeatedScalarFieldContainer[float]
    warnings: _containers.RepeatedCompositeFieldContainer[WarningEvent]
    faults: _containers.RepeatedCompositeFieldContainer[Fault]
    def __init__(self, refresh: bool = ..., wake: _Optional[_Iterable[str]] = ..., wake_at: _Optional[_Iterable[float]] = ..., warnings: _Optional[_Iterable[_Union[WarningEvent, _Mapping]]] = ..., faults: _Optional[_Iterable[_Union[Fault, _Mapping]]] = ...) -> None: ...

class WarningEvent(_message.Message):
    __slots__ = ("object_json", "reason", "message")
    OBJECT_JSON_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    object_json: bytes
    reason: str
    message: str
    def __init__(self, object_json: _Optional[bytes] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ("hook", "message")
    HOOK_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    hook: str
    message: str
    def __init__(self, hook: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class JudgeRequest(_message.Message):
    __slots__ = ("state", "task", "nodes", "filter", "score", "infeasible", "with_leavers", "likely")
    class LikelyEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    STATE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    INFEASIBLE_FIELD_NUMBER: _ClassVar[int]
    WITH_LEAVERS_FIELD_NUMBER: _ClassVar[int]
    LIKELY_FIELD_NUMBER: _ClassVar[int]
    state: State
    task: Task
    nodes: _containers.RepeatedScalarFieldContainer[int]
    filter: bool
    score: bool
    infeasible: _containers.RepeatedScalarFieldContainer[int]
    with_leavers: bool
    likely: _containers.ScalarMap[int, int]
    def __init__(self, state: _Optional[_Union[State, _Mapping]] = ..., task: _Optional[_Union[Task, _Mapping]] = ..., nodes: _Optional[_Iterable[int]] = ..., filter: bool = ..., score: bool = ..., infeasible: _Optional[_Iterable[int]] = ..., with_leavers: bool = ..., likely: _Optional[_Mapping[int, int]] = ...) -> None: ...

class JudgeResponse(_message.Message):
    __slots__ = ("refusals", "scores", "reads", "effects", "outlooks")
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    OUTLOOKS_FIELD_NUMBER: _ClassVar[int]
    refusals: _containers.RepeatedCompositeFieldContainer[Refusal]
    scores: _containers.RepeatedScalarFieldContainer[float]
    reads: Reads
    effects: Effects
    outlooks: _containers.RepeatedCompositeFieldContainer[Outlook]
    def __init__(self, refusals: _Optional[_Iterable[_Union[Refusal, _Mapping]]] = ..., scores: _Optional[_Iterable[float]] = ..., reads: _Optional[_Union[Reads, _Mapping]] = ..., effects: _Optional[_Union[Effects, _Mapping]] = ..., outlooks: _Optional[_Iterable[_Union[Outlook, _Mapping]]] = ...) -> None: ...

class Outlook(_message.Message):
    __slots__ = ("node", "scores")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    node: int
    scores: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, node: _Optional[int] = ..., scores: _Optional[_Iterable[float]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("nodes", "why", "lasting", "retry_after", "failed", "local")
    NODES_FIELD_NUMBER: _ClassVar[int]
    WHY_FIELD_NUMBER: _ClassVar[int]
    LASTING_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[int]
    why: str
    lasting: bool
    retry_after: float
    failed: bool
    local: bool
    def __init__(self, nodes: _Optional[_Iterable[int]] = ..., why: _Optional[str] = ..., lasting: bool = ..., retry_after: _Optional[float] = ..., failed: bool = ..., local: bool = ...) -> None: ...

class Reads(_message.Message):
    __slots__ = ("task", "scope")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    task: _containers.RepeatedScalarFieldContainer[str]
    scope: Scope
    def __init__(self, task: _Optional[_Iterable[str]] = ..., scope: _Optional[_Union[Scope, str]] = ...) -> None: ...

class AskRequest(_message.Message):
    __slots__ = ("state", "hook", "bid", "questions")
    STATE_FIELD_NUMBER: _ClassVar[int]
    HOOK_FIELD_NUMBER: _ClassVar[int]
    BID_FIELD_NUMBER: _ClassVar[int]
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    state: State
    hook: Hook
    bid: Bid
    questions: _containers.RepeatedCompositeFieldContainer[Question]
    def __init__(self, state: _Optional[_Union[State, _Mapping]] = ..., hook: _Optional[_Union[Hook, str]] = ..., bid: _Optional[_Union[Bid, _Mapping]] = ..., questions: _Optional[_Iterable[_Union[Question, _Mapping]]] = ...) -> None: ...

class Bid(_message.Message):
    __slots__ = ("id", "action", "job", "request", "victims", "short", "for_minimum")
    class RequestEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    VICTIMS_FIELD_NUMBER: _ClassVar[int]
    SHORT_FIELD_NUMBER: _ClassVar[int]
    FOR_MINIMUM_FIELD_NUMBER: _ClassVar[int]
    id: int
    action: str
    job: Job
    request: _containers.ScalarMap[str, int]
    victims: _containers.RepeatedCompositeFieldContainer[Victim]
    short: _containers.RepeatedScalarFieldContainer[str]
    for_minimum: bool
    def __init__(self, id: _Optional[int] = ..., action: _Optional[str] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., request: _Optional[_Mapping[str, int]] = ..., victims: _Optional[_Iterable[_Union[Victim, _Mapping]]] = ..., short: _Optional[_Iterable[str]] = ..., for_minimum: bool = ...) -> None: ...

class Victim(_message.Message):
    __slots__ = ("job", "tasks", "whole", "request", "started_at")
    class RequestEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    job: str
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    whole: bool
    request: _containers.ScalarMap[str, int]
    started_at: float
    def __init__(self, job: _Optional[str] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., whole: bool = ..., request: _Optional[_Mapping[str, int]] = ..., started_at: _Optional[float] = ...) -> None: ...

class Question(_message.Message):
    __slots__ = ("job", "queue", "task", "tasks", "request", "depth", "priority", "node", "whole", "started_at", "scores", "slots")
    class RequestEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    job: Job
    queue: Queue
    task: Task
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    request: _containers.ScalarMap[str, int]
    depth: int
    priority: int
    node: str
    whole: bool
    started_at: float
    scores: _containers.RepeatedScalarFieldContainer[float]
    slots: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., queue: _Optional[_Union[Queue, _Mapping]] = ..., task: _Optional[_Union[Task, _Mapping]] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., request: _Optional[_Mapping[str, int]] = ..., depth: _Optional[int] = ..., priority: _Optional[int] = ..., node: _Optional[str] = ..., whole: bool = ..., started_at: _Optional[float] = ..., scores: _Optional[_Iterable[float]] = ..., slots: _Optional[_Iterable[int]] = ...) -> None: ...

class AskResponse(_message.Message):
    __slots__ = ("answers", "effects")
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    effects: Effects
    def __init__(self, answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ..., effects: _Optional[_Union[Effects, _Mapping]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("yes", "reason", "key", "error", "amounts", "annotations", "node", "groups", "levels", "steady", "reads")
    YES_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    AMOUNTS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    STEADY_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    yes: bool
    reason: Reason
    key: Key
    error: str
    amounts: Amounts
    annotations: Annotations
    node: str
    groups: Groups
    levels: Levels
    steady: bool
    reads: Reads
    def __init__(self, yes: bool = ..., reason: _Optional[_Union[Reason, _Mapping]] = ..., key: _Optional[_Union[Key, _Mapping]] = ..., error: _Optional[str] = ..., amounts: _Optional[_Union[Amounts, _Mapping]] = ..., annotations: _Optional[_Union[Annotations, _Mapping]] = ..., node: _Optional[str] = ..., groups: _Optional[_Union[Groups, _Mapping]] = ..., levels: _Optional[_Union[Levels, _Mapping]] = ..., steady: bool = ..., reads: _Optional[_Union[Reads, _Mapping]] = ...) -> None: ...

class Amounts(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, int]
    def __init__(self, values: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Annotations(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, str]
    def __init__(self, values: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Groups(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("tasks",)
    TASKS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, tasks: _Optional[_Iterable[int]] = ...) -> None: ...

class Levels(_message.Message):
    __slots__ = ("levels",)
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    levels: _containers.RepeatedCompositeFieldContainer[Level]
    def __init__(self, levels: _Optional[_Iterable[_Union[Level, _Mapping]]] = ...) -> None: ...

class Level(_message.Message):
    __slots__ = ("domains",)
    DOMAINS_FIELD_NUMBER: _ClassVar[int]
    domains: _containers.RepeatedCompositeFieldContainer[Domain]
    def __init__(self, domains: _Optional[_Iterable[_Union[Domain, _Mapping]]] = ...) -> None: ...

class Domain(_message.Message):
    __slots__ = ("name", "nodes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    name: str
    nodes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[_Iterable[int]] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("parts",)
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[KeyPart]
    def __init__(self, parts: _Optional[_Iterable[_Union[KeyPart, _Mapping]]] = ...) -> None: ...

class KeyPart(_message.Message):
    __slots__ = ("number", "text")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    number: float
    text: str
    def __init__(self, number: _Optional[float] = ..., text: _Optional[str] = ...) -> None: ...

class NotifyRequest(_message.Message):
    __slots__ = ("state", "hook", "about")
    STATE_FIELD_NUMBER: _ClassVar[int]
    HOOK_FIELD_NUMBER: _ClassVar[int]
    ABOUT_FIELD_NUMBER: _ClassVar[int]
    state: State
    hook: Hook
    about: Question
    def __init__(self, state: _Optional[_Union[State, _Mapping]] = ..., hook: _Optional[_Union[Hook, str]] = ..., about: _Optional[_Union[Question, _Mapping]] = ...) -> None: ...

class NotifyResponse(_message.Message):
    __slots__ = ("effects",)
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    effects: Effects
    def __init__(self, effects: _Optional[_Union[Effects, _Mapping]] = ...) -> None: ...

class CloseRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class CloseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
