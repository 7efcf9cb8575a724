"""What has happened, counted under Volcano's and Kueue's names where they have one."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from pumice.cluster.kueue_metrics import KueueMetrics
from pumice.model.records import Evicted, HandlingFailed, LoopStopped, Placed, PluginFailed, Record, SessionRan


def _spread(low: float, high: float, count: int) -> list[float]:
    return [low * (high / low) ** (step / (count - 1)) for step in range(count)]


class Metrics:
    """The counters and histograms of /metrics, which are fed with the engine's records."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.kueue = KueueMetrics(registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, registry=registry)

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(name, text, registry=registry)

        def histogram(name: str, text: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, text, labels, registry=registry, buckets=buckets)

        def latency(of: str, text: str, buckets: list[float], *labels: str) -> Histogram:
            return histogram(f"volcano_{of}_scheduling_latency_milliseconds", text, buckets, *labels)

        self.leading = gauge("pumice_leader", "1 while this instance decides")
        self.backlog = Gauge(
            "pumice_writes_waiting", "Writes that are queued or in flight", ["lane"], registry=registry
        )
        self.events_dropped = gauge("pumice_events_dropped", "Events that could not be written, since the start")
        self.conf_valid = gauge("pumice_conf_valid", "0 while the latest conf is bad and an older one is in use")
        self._reloads = counter("pumice_conf_reloads", "Changes of the conf", "result")
        self._requests = counter(
            "pumice_api_requests", "Requests to the API server; code 0: no answer", "method", "code"
        )
        self._evicted = counter("pumice_evicted_pods", "Pods that were chosen to go", "queue", "action")
        self._lost = counter(
            "pumice_lost_resource_seconds", "Work that evictions destroyed", "queue", "action", "resource"
        )
        self._failures = counter("pumice_plugin_failures", "Hooks that raised or timed out", "plugin", "hook")
        self._errors = counter("pumice_internal_errors", "Exceptions while one object was handled", "stage")
        self._loops = counter("pumice_eviction_loops_stopped", "Jobs that were evicted again and again")

        self._session = latency("e2e", "A whole session", _spread(1, 5000, 20))
        self._action = latency("action", "One action in a session", _spread(1, 2000, 20), "action")
        self._plugin = latency("plugin", "One plugin in a session", _spread(0.1, 100, 15), "plugin", "OnSession")
        self._job = latency("e2e_job", "How long a job waited for nodes", _spread(100, 120_000, 30))
        self._task = latency("task", "How long a pod's job waited for its node", _spread(50, 60_000, 30), "stage")
        self._attempts = counter("volcano_schedule_attempts", "Pods that were given a node", "result")
        self._transactions = counter("volcano_eviction_transactions", "Jobs that lost pods", "action")
        self._victims = gauge("volcano_pod_preemption_victims", "Pods in the latest preemption")
        # A counter's name would get "_total" added, and dashboards would miss it.
        self._preemptions = gauge("volcano_total_preemption_attempts", "Preemptions since the start")

    def count_request(self, method: str, status: int) -> None:
        self._requests.labels(method, status).inc()

    def count_reload(self, valid: bool) -> None:
        self._reloads.labels("success" if valid else "failure").inc()

    def count(self, record: Record) -> None:
        if isinstance(record, Evicted):
            for resource, seconds in record.lost.base_seconds().items():
                self._lost.labels(record.queue, record.action, resource).inc(seconds)
        match record:
            case SessionRan():
                self._session.observe(1000 * record.seconds)
                for action, seconds in record.action_seconds.items():
                    self._action.labels(action).observe(1000 * seconds)
                for plugin, seconds in record.plugin_seconds.items():
                    self._plugin.labels(plugin, "all").observe(1000 * seconds)
            case Placed():
                self._job.observe(1000 * record.waited)
                self._attempts.labels("scheduled").inc(len(record.nodes))
                assumed = self._task.labels("Assumed")
                for _ in record.nodes:
                    assumed.observe(1000 * record.waited)
            case Evicted(workload=False):
                self._evicted.labels(record.queue, record.action).inc(len(record.pods))
                self._transactions.labels(record.action).inc()
                if record.action == "preempt":
                    self._preemptions.inc()
                    self._victims.set(len(record.pods))
            case Evicted(claimant=str()):
                self.kueue.count_preemption(record)
            case PluginFailed():
                self._failures.labels(record.plugin, record.hook).inc()
            case HandlingFailed():
                self._errors.labels(record.stage).inc()
            case LoopStopped():
                self._loops.inc()
