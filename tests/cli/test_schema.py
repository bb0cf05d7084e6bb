"""What `oarlock schema` makes of the keys' declarations."""

import json

import jsonschema
import pytest
import yaml
from harness import ROOT, oarlock


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(oarlock("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_reference_page_is_up_to_date():
    page = ROOT / "docs/reference/job-file.md"
    assert page.read_text() == oarlock("schema", "--markdown").stdout


def test_the_schema_takes_every_example(validator):
    files = sorted(ROOT.glob("examples/*/job.yaml"))
    assert files
    for file in files:
        validator.validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    "job",
    [
        {"trian": {}},
        {"train": {"epochs": 0}},
        {"train": {"mode": "fast"}},
        {"model": {"dropout": 1}},
        {"model": {"hidden": [8, 0.5]}},
        {"data": {"sparse": ["user", {"name": "item", "pooling": "median"}]}},
        {"data": {"eval_fraction": 0.95}},
    ],
)
def test_the_schema_refuses_a_bad_key(validator, job):
    assert not validator.is_valid(job)
