import json

import pytest
from pytest import param

from pumice.documents import decode, files, parse, read_text
from pumice.errors import InputError

TEXT = "name: café\nsizes:\n  - 1\n  - 500m\n"
VALUE = {"name": "café", "sizes": [1, "500m"]}


def values(text):
    return [document.value for document in parse(text, "f.yaml")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [TEXT, json.dumps(VALUE, indent="\t", ensure_ascii=False)], ids=["yaml", "json"])
def test_a_file_reads_the_same_however_it_was_saved(text, newline, encoding):
    assert values(decode(text.replace("\n", newline).encode(encoding), "f")) == [VALUE]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        param("---\n# none\n---\na: 1\n---\n", [{"a": 1}], id="empty documents"),
        param("a: 1\n\ufeff---\nb: 2", [{"a": 1}, {"b": 2}], id="two files joined, with their marks"),
        param('{"a": 1}\n{"b": 2}', [{"a": 1}, {"b": 2}], id="JSON values in a row"),
        param("{a: 1}", [{"a": 1}], id="flow style"),
        param("a: &x {b: 1, c: 2}\nd: {c: 3, <<: *x}", [{"a": {"b": 1, "c": 2}, "d": {"b": 1, "c": 3}}], id="merge"),
        param(
            "[2026-01-31T12:00:00Z, 12:30, .inf, !!str 1]", [["2026-01-31T12:00:00Z", "12:30", ".inf", "1"]], id="text"
        ),
        param("{1: yes, on: ~}", [{"1": True, "on": None}], id="keys are strings"),
    ],
)
def test_values(text, expected):
    assert values(text) == expected


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        param("a:\n\tb: 1", "f.yaml:2: this line is indented with a tab", id="tab"),
        param("a: 1\nb: 2\na: 3", "f.yaml:3: duplicate key 'a'", id="duplicate key"),
        param('{"a": 1,\n"a": 2}', "f.yaml:2: duplicate key 'a'", id="duplicate key in JSON"),
        param("a: 1\nb: [1, 2\nc: 3", "f.yaml:3: .* from line 2", id="open bracket"),
        param("a:\xa01\nb: 2", "f.yaml:1: this line has a no-break space", id="copied from a page"),
        param("a: 1\nb: \x07", "f.yaml:2: there is a control character", id="control character"),
        param("a: &x [*x]", r"f.yaml:1: \*x needs a complete &x", id="alias of itself"),
        param("a: {{ name }}", "f.yaml:1: .*template", id="template"),
        param('["\\ud800"]', "f.yaml:1", id="half a surrogate pair"),
        param(LAUGHS, "aliases expand to more than the limit", id="alias bomb"),
        param(CHAIN, "deeper than the limit", id="depth through aliases"),
        param("a: " + "[" * 100_000, "deeper than the limit", id="deep YAML"),
        param("[" * 101 + "]" * 101, "deeper than the limit", id="deep JSON"),
        param("[" * 100_000, "deeper than the limit", id="very deep JSON"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "f.yaml")


def test_place_follows_a_path_as_far_as_it_goes():
    _, document = parse("a: 1\n---\n---\nb: {x: [1]}\nc:\n  - 1\n  - d: 2\n    e: 3\n", "f")
    places = [document.place(*path) for path in [(), ("c",), ("c", 1), ("c", 1, "e"), ("c", 1, "missing")]]
    assert places == ["f:4", "f:5", "f:7", "f:8", "f:7"]


def test_place_in_a_later_json_value():
    assert parse('{"a": 1}\n{\n  "b": 2\n}', "f")[1].place("b") == "f:3"


def test_files_that_cannot_be_read(tmp_path, monkeypatch):
    (latin := tmp_path / "latin.yaml").write_bytes(b"a: 1\nb: caf\xe9\n")
    with pytest.raises(InputError, match=r"latin\.yaml:2: .*save the file as UTF-8"):
        read_text(latin)
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read it"):
        read_text(tmp_path / "absent.yaml")
    monkeypatch.setattr(files, "MAX_BYTES", 4)
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(latin)
