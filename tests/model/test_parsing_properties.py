"""Quantities, durations and selectors, against plain definitions of what they mean."""

import contextlib
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pumice.errors import InputError
from pumice.manifests.selectors import read_node_terms, read_selector
from pumice.model.resources import quantity
from pumice.model.values import MAX_AMOUNT, format_duration, parse_amount, parse_duration, parse_quantity

quick = settings(max_examples=80, derandomize=True, database=None, deadline=None)

SUFFIXES = {"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "": 1}
SUFFIXES |= {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
SUFFIXES |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
SUFFIXES |= {f"{e}{power}": Fraction(10) ** power for e in "eE" for power in (-3, 0, 2, 9)}
UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


@st.composite
def decimals(draw):
    """A number's spelling, and its value."""
    whole, digits = draw(st.integers(0, 10**6)), draw(st.text("0123456789", max_size=6))
    point = "." if digits or draw(st.booleans()) else ""
    first = "" if digits and not whole and draw(st.booleans()) else "0" * draw(st.integers(0, 2)) + str(whole)
    return f"{first}{point}{digits}", whole + Fraction(int(digits or 0), 10 ** len(digits))


@quick
@given(decimals(), st.sampled_from(list(SUFFIXES)), st.sampled_from(["", "+"]))
def test_a_quantity_is_exact_and_an_amount_rounds_up(number, suffix, sign):
    text, exact = sign + number[0] + suffix, number[1] * SUFFIXES[suffix]
    assert parse_quantity(text) == exact
    assert parse_amount("memory", text) == min(math.ceil(exact), MAX_AMOUNT)
    assert parse_amount("cpu", text) == min(math.ceil(exact * 1000), MAX_AMOUNT)


@quick
@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 4096), st.integers(0, 50))
def test_an_amount_survives_being_written(resource, factor, shift):
    assert parse_amount(resource, quantity(resource, factor << shift)) == factor << shift


@quick
@given(decimals(), st.sampled_from(["K", "GB", "gi", "mi", " Gi", "Gi1", "e", "e1.5", ",5"]))
def test_a_wrong_suffix_is_refused(number, suffix):
    with pytest.raises(InputError, match="is not a quantity"):
        parse_quantity(number[0] + suffix)


@quick
@given(st.lists(st.tuples(decimals(), st.sampled_from(list(UNITS))), min_size=1, max_size=4), st.sampled_from("+-"))
def test_a_duration_is_the_sum_of_its_parts(parts, sign):
    text = sign + "".join(spelling + unit for (spelling, _), unit in parts)
    total = sum(float(value) * UNITS[unit] for (_, value), unit in parts)
    assert parse_duration(text) == pytest.approx(-total if sign == "-" else total)


@quick
@given(st.integers(0, 10**9))
def test_a_duration_survives_being_written(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@quick
@given(st.text("0123456789.+-eEimsuhKG ٣", max_size=12) | st.text(max_size=12))
def test_any_text_gives_a_finite_number_or_an_input_error(text):
    for read in (parse_quantity, parse_duration):
        with contextlib.suppress(InputError):
            assert math.isfinite(read(text))


KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["", "1", "2", "10", "x"])
LABELS = st.dictionaries(KEYS, VALUES)
MEANINGS = {
    "In": lambda labels, key, values: key in labels and labels[key] in values,
    "NotIn": lambda labels, key, values: key not in labels or labels[key] not in values,
    "Exists": lambda labels, key, values: key in labels,
    "DoesNotExist": lambda labels, key, values: key not in labels,
}
EXPRESSIONS = st.lists(
    st.fixed_dictionaries({"key": KEYS, "operator": st.sampled_from(list(MEANINGS)), "values": st.lists(VALUES)}),
    max_size=3,
)


def all_hold(expressions, labels):
    return all(MEANINGS[each["operator"]](labels, each["key"], each["values"]) for each in expressions)


@quick
@given(st.dictionaries(KEYS, VALUES, max_size=1), EXPRESSIONS, LABELS)
def test_a_label_selector_needs_all_of_its_parts(wanted, expressions, labels):
    selector = read_selector({"matchLabels": wanted, "matchExpressions": expressions})
    assert selector.matches(labels) == (wanted.items() <= labels.items() and all_hold(expressions, labels))


@quick
@given(EXPRESSIONS, LABELS)
def test_a_node_term_needs_all_of_its_parts_and_has_one(expressions, labels):
    [term] = read_node_terms({"nodeSelectorTerms": [{"matchExpressions": expressions}]})
    assert term.matches("n", labels) == (bool(expressions) and all_hold(expressions, labels))


@quick
@given(st.integers(-99, 99), st.integers(-99, 99))
def test_gt_and_lt_compare_numbers_and_not_text(label, bound):
    for operator, expected in (("Gt", label > bound), ("Lt", label < bound)):
        term = {"matchExpressions": [{"key": "a", "operator": operator, "values": [str(bound)]}]}
        [read] = read_node_terms({"nodeSelectorTerms": [term]})
        assert read.matches("n", {"a": str(label)}) == expected
        assert not read.matches("n", {"a": f"{label}x"})
