"""Kubernetes' label selectors, node selector terms and tolerations."""

from collections.abc import Iterable

from pumice.testing.checker.amounts import Json, dig


def selects(selector: Json | None, labels: Json) -> bool:
    """Whether a label selector matches. An empty selector matches everything, and an absent one nothing."""
    return (
        selector is not None
        and dig(selector, "matchLabels").items() <= labels.items()
        and all(_meets(rule, labels) for rule in dig(selector, "matchExpressions"))
    )


def selects_node(terms: Iterable[Json], name: str, labels: Json) -> bool:
    """Whether any term of a required node affinity matches. An empty term matches no node."""
    return any(
        (term.get("matchExpressions") or term.get("matchFields"))
        and all(_meets(rule, labels) for rule in dig(term, "matchExpressions"))
        and all(_meets(rule, {"metadata.name": name}) for rule in dig(term, "matchFields"))
        for term in terms
    )


def tolerates(tolerations: Iterable[Json], taint: Json) -> bool:
    return any(
        (toleration.get("key") or taint["key"]) == taint["key"]
        and (toleration.get("effect") or taint["effect"]) == taint["effect"]
        and _compares(_value(taint), toleration.get("operator") or "Equal", _value(toleration))
        for toleration in tolerations
    )


def _compares(tainted: str, operator: str, tolerated: str) -> bool:
    if operator in ("Equal", "Exists"):
        return operator == "Exists" or tainted == tolerated
    try:
        left, right = int(tainted), int(tolerated)
    except ValueError:
        return False
    is_plain = (str(left), str(right)) == (tainted, tolerated) and all(-(2**63) <= n < 2**63 for n in (left, right))
    return is_plain and (left > right if operator == "Gt" else left < right)


def _value(taint_or_toleration: Json) -> str:
    return taint_or_toleration.get("value") or ""


def _meets(rule: Json, labels: Json) -> bool:
    value, listed = labels.get(rule["key"]), rule.get("values") or []
    match rule["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        difference = int(value or "") - int(listed[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if rule["operator"] == "Gt" else difference < 0
