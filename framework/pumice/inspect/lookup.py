"""From what a user typed to the key of a job."""

import difflib

from pumice.errors import InputError, did_you_mean
from pumice.inspect.inspection import Inspection
from pumice.manifests.kinds import POD, POD_GROUP, WORKLOAD

_SHORT_NAMES = {"vcjob": "job", "vj": "job", "pg": "podgroup", "wl": "workload", "kwl": "workload", "po": "pod"}
_SHORT_NAMES |= {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset"}
_PARTS = (WORKLOAD, POD_GROUP, POD)


def find_job(inspection: Inspection, text: str, namespace: str | None) -> str:
    """`text` is NAME, KIND/NAME or NAMESPACE/NAME. A pod, PodGroup or Workload stands for the job that it is part of.

    With `namespace` None any will do, "default" first.
    """
    simulation = inspection.simulation
    named = [(job.kind.lower(), key, key) for key, job in inspection.jobs.items()]
    prefix, _, name = text.rpartition("/")
    for part in _PARTS:
        objects = simulation.api.all(part).items()
        named += [
            (part.name.lower(), key, simulation.job_index.key(obj)) for key, obj in objects if key.endswith(f"/{name}")
        ]
    kinds = {kind for kind, _, _ in named} | {each.name.lower() for each in simulation.job_index.job_kinds}
    word = prefix.lower().partition(".")[0]
    word = _SHORT_NAMES.get(word) or _SHORT_NAMES.get(word.removesuffix("s")) or word
    kind = next((each for each in (word, word.removesuffix("s")) if each in kinds), None)
    if prefix and not kind:
        if not any(key.startswith(f"{prefix}/") for key in inspection.jobs):
            raise InputError(
                f"{prefix[:80]!r} is no kind of job, and no namespace with jobs{did_you_mean(word, kinds)}"
            )
        namespace = prefix
    matches = {key: top for each, key, top in reversed(named) if key.endswith(f"/{name}") and kind in (None, each)}
    if found := matches.get(f"{namespace or 'default'}/{name}"):
        return found
    if namespace is None and len(matches) == 1:
        return next(iter(matches.values()))
    if matches:
        places = ", ".join(sorted(key.partition("/")[0] for key in matches)[:5])
        raise InputError(f"{name!r} is not in namespace {namespace or 'default'}; choose with -n: {places}")
    by_name = {key.partition("/")[2]: key for key in sorted(inspection.jobs, reverse=True)}
    near = difflib.get_close_matches(name[:256], by_name, n=3) or [each for each in by_name if name in each][:3]
    hints = [f"{inspection.jobs[by_name[each]].kind.lower()}/{each}{_flag(by_name[each], namespace)}" for each in near]
    hint = f"did you mean {' or '.join(hints)}?" if hints else "`pumice jobs -A` lists them"
    raise InputError(f"there is no job {text[:80]!r} in {inspection.inputs.source}; {hint}")


def _flag(key: str, namespace: str | None) -> str:
    theirs = key.partition("/")[0]
    return "" if theirs == (namespace or "default") else f" -n {theirs}"
