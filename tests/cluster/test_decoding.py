import pytest

from pumice.cluster.client import ApiError, _decode, _decode_page, decode


def test_an_object_as_deep_as_the_server_allows_keeps_what_matters():
    abyss = b'{"a":' * 9990 + b"1" + b"}" * 9990
    assert decode(b'{"spec": {"extra": %s, "minMember": 2}}' % abyss)["spec"]["minMember"] == 2
    listed = b'{"metadata": {}, "items": [{"metadata": {}, "spec": {"extra": %s, "minMember": 2}}]}' % abyss
    assert [obj["spec"]["minMember"] for obj in _decode(_decode_page, listed).objects()] == [2]


@pytest.mark.parametrize("answer", [b"<html>Sign in</html>", b"[]", b'{"a": "\xff"}', b""])
def test_an_answer_from_something_else_counts_as_none(answer):
    with pytest.raises(ApiError, match="not from a Kubernetes API server") as raised:
        decode(answer)
    assert raised.value.status == 0
