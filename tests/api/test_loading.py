import json
import time

import pytest
import yaml

from bad_sweeps import BAD_SPECS
from rlsweep.api.crds import generated_files
from rlsweep.api.kubectl_yaml import plain_scalar
from rlsweep.api.loading import BadInput, InvalidSweep, load_documents, parse_sweep
from rlsweep.client.definition import load_file
from rlsweep.client.preview import preview
from sweeps import ROOT, grid, manifest

CARTPOLE = (ROOT / "examples/cartpole.yaml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "sweep.yaml"
        content = json.dumps(content, indent="\t") if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_file(path)[0]

    return load


def test_generated_files_are_current():
    stale = [path for path, text in generated_files().items() if (ROOT / path).read_text() != text]
    assert not stale, "run make generate"


@pytest.mark.parametrize("case", BAD_SPECS)
def test_a_bad_spec_is_refused_by_field(load, case):
    spec, field, words = BAD_SPECS[case]
    with pytest.raises(BadInput) as error:
        load(manifest(**spec))
    assert field in str(error.value)
    assert words in str(error.value)


def test_an_error_gives_the_line_and_the_nearest_name(load):
    line = CARTPOLE.splitlines().index("  parallelism: 3") + 1
    with pytest.raises(BadInput, match=rf"sweep.yaml:{line}: spec.paralelism: .*did you mean parallelism"):
        load(CARTPOLE.replace("parallelism", "paralelism"))


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CARTPOLE.encode(),
        CARTPOLE.replace("\n", "\r\n"),
        CARTPOLE.encode("utf-16"),
        "---\n" + CARTPOLE + "---\n# nothing\n---\napiVersion: v1\nkind: ConfigMap\n",
        CARTPOLE.replace("0.0001", "1e-4").replace("100000", "1e5").replace("2341", "2341.0"),
        CARTPOLE.replace("mode: Max", "mode: max").replace("parallelism: 3", "parallelism: 3.0"),
        CARTPOLE + "  retries:\n",
    ],
)
def test_ordinary_ways_to_save_a_file_mean_the_same(load, saved):
    assert json.dumps(load(saved)[0].to_dict()) == json.dumps(load(CARTPOLE)[0].to_dict())


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("1e-4", 1e-4),
        ("3e6", 3_000_000),
        ("1.0", 1),
        ("y", True),
        ("no", False),
        ("1:30", "1:30"),
        ("010", 8),
    ],
)
def test_words_mean_what_they_do_to_kubectl(text, meaning):
    assert repr(plain_scalar(text)) == repr(meaning)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no Sweep"),
        ("just text", "no Sweep"),
        (CARTPOLE + "  parallelism: 2\n", "parallelism is given twice"),
        (CARTPOLE + "retries: 2\n", "under spec"),
        (CARTPOLE + "---\n" + CARTPOLE, "used twice"),
        (CARTPOLE.replace("  parallelism", "\tparallelism"), "indent with spaces"),
        (CARTPOLE.replace("2341", ".inf"), "spec.config: holds inf"),
        (CARTPOLE.replace("name: lr", "name: y"), "put it in quotes"),
        (CARTPOLE.replace("v1alpha1", "v1"), "apiVersion: must be"),
        (b"# caf\xe9\n" + CARTPOLE.encode(), "save it as UTF-8"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested"),
        ("a: &a [*a]", "nested"),
        (BOMB, "fewer aliases"),
        (" " * 5_000_000, "over 4 MiB"),
        (manifest("a" * 64), "metadata.name"),
        (manifest("../up"), "metadata.name"),
        (manifest(config={"a": "x" * 100_000}), "spec.config: is over 96 KiB"),
        (manifest(parameters=grid(a=[str(n) * 20 for n in range(5000)])), "over 256 KiB"),
        (manifest(config=json.loads('{"a":' * 40 + "1" + "}" * 40)), "spec.config: is nested"),
        (manifest(config={"a": [1]}, parameters=grid(**{"a.1": [1]})), "config.a is a list of 1"),
        (manifest(resources={"limits": {"memory": "512m"}}), "limits.memory: .*512Mi"),
        (manifest(resources={"limits": {"nvidia.com/gpu": 0.5}}), "whole number"),
        (manifest(podTemplate={"tolerations": []}), "under podTemplate.spec"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_quickly(load, content, words):
    began = time.process_time()
    with pytest.raises(BadInput, match=words):
        load(content)
    assert time.process_time() - began < 10


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_every_example_loads(path):
    assert all(preview(sweep, 1).first for sweep in load_file(path)[0])


def test_an_expression_that_yaml_cut_at_its_comma_is_explained():
    with pytest.raises(InvalidSweep, match="in quotes, as it has a comma"):
        parse_sweep(manifest(parameters=[yaml.safe_load("{name: z, expression: max(x, 9)}")]))


@pytest.mark.parametrize(
    "text",
    [
        f"a: &a {'x' * 40_000}\nb: [{'*a,' * 3000}]",
        ("a: &a [" + "1," * 100 + "]\nb: &b [" + "*a," * 60 + "]\nc: [" + "*b," * 60 + "]\n---\n") * 80,
        "a: &a [*a]",
    ],
    ids=["bytes", "documents", "itself"],
)
def test_aliases_are_refused_before_they_are_expanded(tmp_path, text):
    (tmp_path / "sweep.yaml").write_text(text)
    start = time.process_time()
    with pytest.raises(
        BadInput, match=r"sweep.yaml:\d+: (expands .* use fewer aliases|is nested without end)"
    ):
        load_documents(tmp_path / "sweep.yaml")
    assert time.process_time() - start < 2
