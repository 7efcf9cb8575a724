"""Everything that a plugin or an action may use. Nothing else in `pumice` is public, except `pumice.testing`."""

from pumice.arguments import Metrics
from pumice.errors import InputError, PluginError
from pumice.hooks.answers import PERMIT, Bid, Domain, Permit, RuledOut, SortKey
from pumice.hooks.conf import Arguments, Duration
from pumice.hooks.declaration import hookimpl
from pumice.hooks.feed import Feed, Fetcher
from pumice.hooks.managed_pods import ManagedPods
from pumice.hooks.state import State
from pumice.manifests import kinds
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.selectors import read_node_terms, read_selector
from pumice.manifests.writes import Write, patch
from pumice.model.arrays import Nodes
from pumice.model.devices import Device, DeviceNeeds
from pumice.model.followers import followers_of
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.past_usage import faded
from pumice.model.queue import Queue
from pumice.model.reasons import ADMISSION, PLACEMENT, SHARES, Reason
from pumice.model.resources import CPU, GPU, GPU_MILLI, MEMORY, PODS, Resources, describe, quantity, total_of
from pumice.model.rules import HostPort, NetworkLimit, NodeRules, PodRules, PodTerm, Spread, SubGroupPolicy
from pumice.model.selectors import NodeTerm, Requirement, Selector, Taint, Toleration
from pumice.model.task import Task, TaskState
from pumice.model.values import (
    format_duration,
    format_time,
    parse_duration,
    parse_quantity,
    parse_resources,
    parse_time,
)
from pumice.model.victim import Victim
from pumice.session.session import Session
from pumice.session.statement import Statement

__all__ = [
    "ADMISSION",
    "CPU",
    "GPU",
    "GPU_MILLI",
    "MEMORY",
    "PERMIT",
    "PLACEMENT",
    "PODS",
    "SHARES",
    "Arguments",
    "Bid",
    "BoolArray",
    "Device",
    "DeviceNeeds",
    "Domain",
    "Duration",
    "Feed",
    "Fetcher",
    "FloatArray",
    "HostPort",
    "InputError",
    "IntArray",
    "Job",
    "Kind",
    "ManagedPods",
    "Metrics",
    "NetworkLimit",
    "Node",
    "NodeRules",
    "NodeTerm",
    "Nodes",
    "Object",
    "Permit",
    "PluginError",
    "PodRules",
    "PodTerm",
    "Queue",
    "Reason",
    "Requirement",
    "Resources",
    "RuledOut",
    "Selector",
    "Session",
    "SortKey",
    "Spread",
    "State",
    "Statement",
    "SubGroupPolicy",
    "Taint",
    "Task",
    "TaskState",
    "Toleration",
    "Victim",
    "Write",
    "describe",
    "faded",
    "followers_of",
    "format_duration",
    "format_time",
    "hookimpl",
    "kinds",
    "parse_duration",
    "parse_quantity",
    "parse_resources",
    "parse_time",
    "patch",
    "quantity",
    "read_node_terms",
    "read_selector",
    "total_of",
]
