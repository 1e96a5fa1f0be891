"""The published schemas. Besides these cases, the helpers hold what other tests get to them; see outputs.py."""

import json
import re

import jsonschema
import pytest

from outputs import FOLDER, SUFFIX, checked, closed, expanded, published, schema_of
from plans import LARGE, SMALL, whole
from staging import plant
from support import ROOT, Cli, job, k8s_node, listing, node, pod, sacct, series, waiting
from traces import ALL_REDUCE, LOADER, Trace, work

NAMES = sorted(path.name.removesuffix(SUFFIX) for path in FOLDER.iterdir())
FILES = [
    sacct(job(1, 0, 4, gpus=2), job(2, 1, 3, State="FAILED"), job(3, 0, 1, Start="noon"), waiting(4, 1, gpus=4)),
    node(),
    series(0, 0, 4, hpc_job=1) + series(0, 0, 4, gpu=1, hpc_job=1),
]
SNAPSHOT = [
    listing(k8s_node(), pod("p", {"nvidia.com/gpu": "1"}), pod("q", {"nvidia.com/gpu": "4"}, on=None)),
    'DCGM_FI_DEV_GPU_UTIL{gpu="0",Hostname="n1",namespace="team",pod="p"} 0\n',
]


def described(schema, path="$"):
    """The schema at each path."""
    found = {path: schema}
    for key, each in schema.get("properties", {}).items():
        found |= described(each, f"{path}.{key}")
    return found | (described(schema["items"], path + "[]") if "items" in schema else {})


def paths_in(value, path="$"):
    if isinstance(value, dict):
        return {path}.union(*(paths_in(each, f"{path}.{key}") for key, each in value.items()))
    return {path}.union(*(paths_in(each, path + "[]") for each in value)) if isinstance(value, list) else {path}


def optional_keys(name):
    return {
        f"{path}.{key}"
        for path, schema in described(schema_of(name)).items()
        for key in schema.get("properties", {}).keys() - schema.get("required", [])
    }


@pytest.mark.parametrize("name", NAMES)
def test_each_is_a_schema_that_allows_further_keys_and_the_manual_names_it(name):
    document = published(name + SUFFIX)
    assert document["$schema"] == jsonschema.Draft202012Validator.META_SCHEMA["$id"]
    jsonschema.Draft202012Validator.check_schema(document)
    for schema in described(schema_of(name)).values():
        assert set(schema.get("required", [])) <= set(schema.get("properties", {}))
        assert schema.get("additionalProperties") is not False
        assert "enum" not in schema, "later releases may add values; list today's as examples"
    assert f"`{name}`" in (ROOT / "docs/compatibility.md").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda gpu: gpu.update(colour="green"), "'colour' was unexpected"),
        (lambda gpu: gpu.pop("sms"), "'sms' is a required property"),
        (lambda gpu: gpu.update(linked_gpus="8"), "not of type 'integer'"),
        (lambda gpu: gpu.update(linked_gpus=8.0), "not of type 'integer'"),
        (lambda gpu: gpu.update(linked_gpus=None), "not of type 'integer'"),
    ],
)
def test_a_change_to_one_item_of_a_list_is_noticed(plan, change, message):
    report = plan("--list-gpus")
    change(report["gpus"][3])
    with pytest.raises(AssertionError, match=message):
        checked("plan", report)


@pytest.mark.heavy
def test_keys_that_can_be_absent_are_still_printed(audit, simulate):
    """The others are required, so any report shows that they are there."""
    printed = {
        "audit": [audit(*FILES), audit(*SNAPSHOT), Cli(audit.folder, "demo")("--days", 1)],
        "simulate": [simulate(*FILES)],
    }
    for name in NAMES:
        unseen = optional_keys(name) - set().union(*map(paths_in, printed.get(name, [])))
        # Only groups of nodes have a capacity, and so free buckets.
        assert {path for path in unseen if not re.match(r"\$\.by\.(?!node|gpu_model)", path)} == set(), name


def test_what_a_command_saves_is_what_it_prints(plan):
    printed = plan(SMALL, "--tokens", "1B", *whole(), "--report", "plan.json")
    assert json.loads((plan.folder / "plan.json").read_text()) == printed


def test_objects_keep_their_kinds(plan, profile, submit, run, tmp_path):
    """A `kind` picks the schema, so a wrong one would pass it."""
    trace = Trace(0, 2).steps(2, lambda t: (t.host(LOADER, 9000), work(t), t.launch(500, ALL_REDUCE)))
    saved = submit.planned("--tokens", "1B", *whole())
    check = Cli(tmp_path).run("checkpoint", "--check", "--json", env={"UNIDLE_CRIU": str(tmp_path / "none")})
    plant(tmp_path / "data", {"file": 10})
    reports = {
        "profile": profile(trace),
        "summary": profile(profile(trace), "--fail-if", "idle_percent>99"),
        "comparison": profile("--compare", trace, trace),
        "run": run("true"),
        "plan": plan(LARGE, "--serve", "--gpu", "h100", "--gpus", 4),
        "gpu_table": plan("--list-gpus"),
        "submission": checked(
            "submit", json.loads(submit.printed(saved, "--target", "slurm", "--json", command=["true"]))
        ),
        "checkpoint_check": checked("checkpoint", json.loads(check.stdout)),
        "stage": Cli(tmp_path, "stage")("data", "--cache", "cache"),
    }
    assert [report["kind"] for report in reports.values()] == list(reports)


def described_by_api(name):
    """Its references are written as those of schemas/ are."""
    text = (ROOT / "web/openapi.json").read_text().replace("#/components/schemas/", "#/$defs/")
    definitions = json.loads(text)["components"]["schemas"]
    return expanded(definitions[name], {"$defs": definitions})


def types_of(schema):
    names = schema.get("type", [])
    return {names} if isinstance(names, str) else set(names)


@pytest.mark.parametrize(
    ("theirs", "ours"), [("Ledger", "audit"), ("Findings", "audit"), ("Simulation", "simulate"), ("Plan", "plan")]
)
def test_the_apis_description_promises_nothing_that_the_schemas_do_not(theirs, ours):
    schemas = described(schema_of(ours))
    for path, promised in described(described_by_api(theirs)).items():
        assert types_of(schemas[path]) <= types_of(promised), path
        assert set(promised.get("required", [])) <= set(schemas[path].get("required", [])), path
        assert promised.get("const") == schemas[path].get("const"), path


def test_answers_of_the_api_have_no_key_that_is_not_described(serve):
    server = serve.start(*FILES)
    ledger = checked("audit", server("ledger"))
    checked("simulate", server("simulate", {}))
    checked("plan", server("plan", {"config": SMALL, "gpu": "l4", "gpus": 1}))
    findings = server("findings")
    assert findings == {key: ledger[key] for key in described_by_api("Findings")["properties"]}
    for route in ("jobs", "status"):
        jsonschema.validate(server(route), closed(described_by_api(route.title())))
