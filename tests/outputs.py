"""Holds each JSON object that a test gets from unidle to its schema in schemas/.

The published schemas allow further keys. Here they are closed, so that none can fall behind the program.
"""

import functools
import json
from pathlib import Path

import jsonschema

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
SUFFIX = ".schema.json"
# The kinds of object that a command gives, where that is not just its own name. Each has the schema of that name.
KINDS = {
    "checkpoint": {"checkpoint", "checkpoint_check"},
    "demo": {"audit"},
    "doctor": {"checkup"},
    "plan": {"plan", "gpu_table"},
    "profile": {"profile", "summary", "comparison"},
    "reclaim": {"reclaim", "reclaim_history", "reclaim_notice"},
    "schedule": {"shadow", "explanation", "defragmentation"},
    "submit": {"submission"},
}
# JSON Schema takes 3.0 for an integer, and a typed reader does not.
Validator = jsonschema.validators.extend(
    jsonschema.Draft202012Validator,
    type_checker=jsonschema.Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)
ADVICE = "Describe a new key there. A released key may not go, or change its type."
passed = set()


@functools.cache
def published(file):
    assert (FOLDER / file).exists(), f"describe this object in schemas/{file}"
    return json.loads((FOLDER / file).read_text())


def expanded(schema, document):
    """Without references, and with "X or null" as a list of types."""
    schema = dict(schema)
    if schema.get("anyOf", [])[1:] == [{"type": "null"}]:
        inner = expanded(schema["anyOf"][0], document)
        return inner | {"type": [inner["type"], "null"]}
    for keyword in ("items", "additionalProperties"):
        if schema.get(keyword):
            schema[keyword] = expanded(schema[keyword], document)
    if "properties" in schema:
        schema["properties"] = {key: expanded(each, document) for key, each in schema["properties"].items()}
    if "$ref" not in schema:
        return schema
    other, _, name = schema.pop("$ref").partition("#/$defs/")
    home = published(other) if other else document
    base = expanded(home["$defs"][name], home)
    both = base | schema
    if "properties" in both:
        both["properties"] = base.get("properties", {}) | schema.get("properties", {})
        both["required"] = base.get("required", []) + schema.get("required", [])
    return both


def closed(schema):
    schema = dict(schema)
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            schema[keyword] = closed(schema[keyword])
    if "properties" in schema:
        schema["properties"] = {key: closed(each) for key, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    return schema


@functools.cache
def schema_of(name):
    return expanded(published(name + SUFFIX), published(name + SUFFIX))


@functools.cache
def validator(name):
    return Validator(closed(schema_of(name)))


def shape(value):
    """Equal for values that differ only in their texts and figures, and in how often an item repeats."""
    if isinstance(value, dict):
        return tuple(value), tuple(map(shape, value.values()))
    return frozenset(map(shape, value)) if isinstance(value, list) else type(value)


def thinned(value):
    """With one item of each shape in each list, since validating is slow."""
    if isinstance(value, dict):
        return {key: thinned(each) for key, each in value.items()}
    return (
        [thinned(each) for each in {shape(each): each for each in value}.values()] if isinstance(value, list) else value
    )


def checked(command, report):
    """Returns the report."""
    name = report["kind"]
    assert name in KINDS.get(command, {command})
    seen = name, report.get("schema"), shape(report)
    if seen not in passed:
        faults = {f"{each.json_path}: {each.message[-300:]}" for each in validator(name).iter_errors(thinned(report))}
        assert not faults, "\n".join([f"It departs from schemas/{name}{SUFFIX}. {ADVICE}", *sorted(faults)])
        passed.add(seen)
    return report
