"""CSV traces, as spreadsheets save them too."""

import pytest
from pytest import param

from pumice.api import GPU, GPU_MILLI
from pumice.errors import InputError
from pumice.simulator.traces import parse_columns, read_trace

CLEAN = "name,queue,arrival,run-time,cpu,gpu\na,lab,100,90,1.5,1\nb,lab,160,3600,2,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *columns, warnings=None):
        (path := tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        warn = pytest.fail if warnings is None else warnings.append
        return [manifest.obj for manifest in read_trace(path, parse_columns(columns), warn)]

    return read


def jobs(objects):
    return [
        (obj["metadata"]["name"], *map(float, obj["metadata"]["annotations"].values()), obj["spec"]["minResources"])
        for obj in objects
        if obj["kind"] == "PodGroup"
    ]


def test_each_row_is_a_job_and_the_first_arrives_at_once(read):
    objects = read(CLEAN)
    assert jobs(objects) == [("a", 0, 90, {"cpu": "1500m", "nvidia.com/gpu": "1"}), ("b", 60, 3600, {"cpu": "2"})]
    assert [obj["spec"]["queue"] for obj in objects if obj["kind"] == "PodGroup"] == ["lab", "lab"]


@pytest.mark.parametrize(
    "text",
    [
        param(CLEAN.replace(",", ";").replace("1.5", "1,5"), id="semicolons and a decimal comma"),
        param(CLEAN.replace(",", "\t").encode("utf-16"), id="tabs in UTF-16"),
        param("\ufeffsep=,\nJobs in March,,\n,,\n" + CLEAN.replace("\n", ",,\r\n") + ",,,\n", id="title and blanks"),
        param(CLEAN.replace("run-time", '"Run Time"').replace("cpu", " CPU "), id="headers in another style"),
        param(CLEAN.replace("3600", '"3,600.0"').replace("100", "1\xa0000").replace("160", "1 060"), id="thousands"),
        param(CLEAN.replace("a,lab,100", "a,\uff2cab,\uff1100"), id="wide letters and digits"),
        param(CLEAN.replace(",90,", ",1m30s,").replace("3600", "1:00:00"), id="durations"),
        param(CLEAN.replace("100", "2026-03-01 12:00:00").replace("160", "2026-03-01T13:01:00+01:00"), id="dates"),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(("column", "kind"), [("queue", "PodGroup"), ("local-queue", "Job")])
@pytest.mark.parametrize(
    ("cell", "unit", "estimate"),
    [
        ("5400", "", "1h30m"),
        ("90m", "", "1h30m"),
        ("1:30:00", "", "1h30m"),
        ("1.5", ":h", "1h30m"),
        ("0.2", "", "1s"),
        ("", "", None),
        ("n/a", "", None),
    ],
)
def test_an_estimate_becomes_an_annotation_of_the_job(read, column, kind, cell, unit, estimate):
    objects = read(f"{column},run-time,limit,cpu\nlab,60,{cell},1\n", f"estimate=limit{unit}")
    [annotations] = [obj["metadata"]["annotations"] for obj in objects if obj["kind"] == kind]
    assert (annotations.get("pumice.dev/estimate"), annotations["pumice.dev/run-time"]) == (estimate, "60.0")


@pytest.mark.parametrize(
    ("cell", "message"),
    [("-1", "cannot be negative"), ("soon", "not a time"), ("2026-01-31", "not a time"), ("1e99", "100 years")],
)
def test_a_bad_estimate_is_named(read, cell, message):
    with pytest.raises(InputError, match=f"t.csv:2: column 'Estimate': .*{message}"):
        read(f"run-time,Estimate,cpu\n60,{cell},1\n")


def test_a_row_of_totals_is_left_out_aloud(read):
    assert read(CLEAN + "Total,,260,3690,3.5,1\n", warnings=(warnings := [])) == read(CLEAN)
    assert "t.csv:4: this row is taken to be the totals" in warnings[0]


def test_columns_are_mapped_with_their_units(read):
    text = "id,at,until,ram\nx,0,2,512\ny,1,3,1Gi\n"
    objects = read(text, "name=id", "arrival=at:m", "end=until:m", "memory=ram:Mi")
    assert jobs(objects) == [("x", 0, 120, {"memory": "512Mi"}), ("y", 60, 120, {"memory": "1Gi"})]


def test_alibabas_columns_need_no_mapping(read):
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"
    objects = read(header + "a,500,64,1,460,T4|G2,10,100,40\nb,1000,64,0,0,,20,50,\n")
    assert [(name, seconds, wants.get(GPU_MILLI)) for name, _, seconds, wants in jobs(objects)] == [
        ("a", 60, "460"),
        ("b", 30, None),
    ]
    assert "['T4', 'G2']" in str(objects)
    [node] = read("sn,cpu_milli,memory_mib,gpu,model\nn1,32000,1024,8,T4\n", "queue=qos")
    assert node["status"]["allocatable"] == {"cpu": "32", "memory": "1Gi", "nvidia.com/gpu": "8"}
    assert node["metadata"]["labels"]["nvidia.com/gpu.product"] == "T4"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "lots", "t.csv:2: column 'cpu': 'lots' is not an amount"),
        ("3600", "-1", "t.csv:3: column 'run-time': the job ends before it starts"),
        ("3600", '"3,600"', "t.csv:3: column 'run-time': '3,600' may be thousands or a fraction"),
        ("160", "01/02/2026", "t.csv:3: column 'arrival': '01/02/2026' is not a time"),
        ("160", "", "t.csv:3: column 'arrival': every row needs an arrival"),
        ("b,lab", "a,lab", "t.csv:3: column 'name': 'a' is on line 2 too"),
        (",2,0", "", "t.csv:3: this row has 4 cells, and the header 6"),
        ("b,lab", '"b,lab', "t.csv:3: .*check the quotes"),
        ("cpu,gpu", "cores,cards", "t.csv:1: no column gives cpu, memory or gpu"),
    ],
)
def test_a_bad_row_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("column", "message"),
    [("arival=x", "did you mean 'arrival'"), ("cpu=cpus", "no column 'cpus'"), ("cpu=cpu:cores", "unknown unit")],
)
def test_a_bad_mapping_is_named(read, column, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, column)


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "-"])
@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("name,cpu,memory\na,1,1Gi\nb,{},1Gi\n", "cpu"),
        ("name,cpu,memory\na,1,1Gi\nb,1,{}\n", "memory"),
        ("name,cpu,pods\na,1,4\nb,1,{}\n", "pods"),
        ("name,cpu,gpu\na,1,0\nb,1,{}\n", "gpu"),
        ("node,cpu,memory\na,1,1Gi\nb,1,{}\n", "memory"),
        ("name,cpu,start,end\na,1,100,200\nb,1,{},300\n", "start"),
    ],
)
def test_a_missing_amount_is_not_guessed(read, text, column, cell):
    with pytest.raises(InputError, match=f"t.csv:3: column '{column}': "):
        read(text.format(cell))


def test_a_file_that_never_writes_0_gpus_may_leave_the_cell_empty(read):
    assert read(CLEAN.replace("2,0", "2,")) == read(CLEAN)
    with pytest.raises(InputError, match=r"t\.csv:3: column 'gpu': 'NaN' is not an amount; write 0 for none"):
        read(CLEAN.replace("2,0", "2,NaN"))


def test_a_job_without_a_run_time_is_named(read):
    read(CLEAN.replace("3600", "NaN"), warnings=(warnings := []))
    assert warnings[0].endswith("t.csv:3: column 'run-time': it gives no time, so this job never ends (1 of 2 rows)")


@pytest.mark.parametrize("mapping", ["memory=ReqMem:Mi", "cpu=ReqCPUS:m", "gpu=GRES", "node=Host", "gpu-model=Card"])
def test_a_file_of_nodes_keeps_its_own_columns_whatever_is_mapped_for_the_jobs(read, mapping):
    nodes = "node,cpu,memory,gpu,gpu-model\nn1,8,1073741824,2,T4\n"
    assert read(nodes, mapping) == read(nodes)
    assert read(nodes)[0]["status"]["allocatable"] == {"cpu": "8", "memory": "1Gi", "nvidia.com/gpu": "2"}


def test_a_mapping_that_finds_no_column_is_named(read):
    read("node,cpu,RAM\nn1,8,64\n", "memory=RAMs:Gi", warnings=(warnings := []))
    assert "no column 'RAMs' for --column memory, so these nodes have no memory" in warnings[0]
    with pytest.raises(InputError, match="no column 'ReqMem' for --column memory"):
        read("name,cpu,memory\na,1,1Gi\n", "memory=ReqMem:Mi")


@pytest.mark.parametrize(("columns", "cells", "wants", "count"), [
    ("gpu,gpu-share", "2,1", {GPU: "2"}, None),
    ("gpu,gpu-share", "2,", {GPU: "2"}, None),
    ("gpu,gpu-share", "2,0", {GPU: "2"}, None),
    ("gpu,gpu-share", "0,500m", {}, None),
    ("gpu,gpu-share", "2,0.25", {GPU_MILLI: "500"}, "2"),
    ("gpu", "0.3", {GPU_MILLI: "300"}, None),
    ("gpu", "1.5", {GPU_MILLI: "1500"}, "2"),
    ("gpu-share", "460m", {GPU_MILLI: "460"}, None),
])  # fmt: skip
def test_parts_of_gpus(read, columns, cells, wants, count):
    *_, group, pod = read(f"name,{columns}\na,{cells}\n")
    assert (group["spec"]["minResources"], pod["metadata"]["annotations"].get("pumice.dev/gpu-count")) == (wants, count)


@pytest.mark.parametrize(("text", "message"), [
    ("name,gpu,gpu-share\na,1,460\n", "t.csv:2: column 'gpu-share': this is more than one GPU"),
    ("name,gpu,gpu-share\na,0.5,0.5\n", "t.csv:2: column 'gpu': beside gpu-share, this is a whole number"),
    ("node,gpu\na,0.5\n", "t.csv:2: column 'gpu': a node has a whole number"),
])  # fmt: skip
def test_a_part_of_a_gpu_that_makes_no_sense_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
