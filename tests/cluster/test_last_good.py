from pumice.cluster.last_good import LastGood, Rejection, conf_in
from pumice.errors import InputError
from pumice.loading import read_conf


def test_version_1_opens():
    metadata = {"namespace": "ns", "name": "pumice-last-good", "annotations": {"pumice.dev/last-good-version": "1"}}
    data = {"scheduler.conf": "actions: allocate", "rejected-sha256": "0a", "rejected-because": "a typo"}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
    stored = LastGood("actions: allocate", Rejection("0a", "a typo"))
    assert LastGood.read(config_map) == stored
    assert stored.as_config_map("ns", "pumice-last-good") == config_map


def test_a_config_map_that_the_scheduler_has_not_written_holds_nothing():
    assert (
        LastGood.read({"metadata": {"name": "theirs"}, "data": {"scheduler.conf": "actions: allocate"}}) == LastGood()
    )


def test_a_rejected_file_is_recognised_in_the_config_map_that_it_was_mounted_from(tmp_path):
    text = "\ufeffactions: alocate\r\ntiers: []\r\n"
    (file := tmp_path / "scheduler.conf").write_bytes(text.encode())
    stored = LastGood("actions: allocate", Rejection.of(read_conf(file)[0], InputError("a typo")))
    assert stored.why_rejected(conf_in({"scheduler.conf": text, "notes": ""})) == "a typo"
    assert stored.why_rejected(text.replace("alocate", "allocate")) == ""
