#!/usr/bin/env python3
"""Writes the stubs of oarlock.ops and the op reference from the registry.

After a build: PYTHONPATH=build/python build/venv/bin/python scripts/generate_ops.py
"""

import textwrap
from inspect import Parameter
from pathlib import Path

import numpy as np
from oarlock import AttrSchema, AttrType, Schema, SlotSchema
from oarlock.registry import forward_schemas
from oarlock.wrappers import wrapper_name, wrapper_signature

ROOT = Path(__file__).resolve().parents[1]

STUB_HEAD = """\
# Written by scripts/generate_ops.py.
from collections.abc import Sequence

from oarlock._core import Block
from oarlock.builder import Builder
from oarlock.tensor import Tensor
"""

REFERENCE_HEAD = """\
# Ops

`scripts/generate_ops.py` writes this page from the registry. Each op is a function of
[`oarlock.ops`](python.md#ops). An op with gradients also has a `TYPE_grad` op.

A slot marked `*` is repeated, and one marked `?` is optional. An output marked `~` is intermediate:
it is there for the gradient.
"""

ANNOTATIONS = {
    AttrType.INT: "int",
    AttrType.LONG: "int",
    AttrType.FLOAT: "float",
    AttrType.STRING: "str",
    AttrType.BOOLEAN: "bool",
    AttrType.INTS: "Sequence[int]",
    AttrType.LONGS: "Sequence[int]",
    AttrType.FLOATS: "Sequence[float]",
    AttrType.STRINGS: "Sequence[str]",
    AttrType.BOOLEANS: "Sequence[bool]",
    AttrType.BLOCK: "Block",
}


def stub_parameters(schema: Schema) -> list[str]:
    types = {"model": "Builder", "name": "str", "num_outputs": "int"}
    types |= {attr.name: ANNOTATIONS[attr.type] for attr in schema.attrs}
    for slot in schema.inputs + schema.outputs:
        types[slot.name] = "Sequence[Tensor]" if slot.repeated else "Tensor"
    lines: list[str] = []
    for name, parameter in wrapper_signature(schema).parameters.items():
        if parameter.kind == Parameter.KEYWORD_ONLY and "*," not in lines:
            lines.append("*,")
        default = {None: " | None = None", Parameter.empty: ""}.get(parameter.default, " = ...")
        lines.append(f"{name}: {types[name]}{default},")
    return lines


def stub(schema: Schema) -> str:
    outputs = [slot for slot in schema.outputs if not slot.intermediate]
    results = ["list[Tensor]" if slot.repeated else "Tensor" for slot in outputs]
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    doc = textwrap.wrap(schema.doc.replace("\\", "\\\\").replace('"', "'"), 88)
    docstring = f'"""{doc[0]}"""' if len(doc) == 1 else '"""' + "\n    ".join([*doc, '"""'])
    parameters = "".join(f"    {line}\n" for line in stub_parameters(schema))
    return f"def {wrapper_name(schema)}(\n{parameters}) -> {result}:\n    {docstring}\n"


def slot_text(slot: SlotSchema) -> str:
    return f"`{slot.name}{'*' * slot.repeated}{'?' * slot.optional}{'~' * slot.intermediate}`"


def attr_text(attr: AttrSchema) -> str:
    if attr.default is None:
        return f"`{attr.name}` ({attr.type.name})"
    default = list(attr.default) if isinstance(attr.default, tuple) else attr.default
    shown = str(np.float32(default)) if isinstance(default, float) else repr(default)
    return f"`{attr.name}={shown}` ({attr.type.name})"


def reference(schema: Schema) -> str:
    facts = {
        "Inputs": [slot_text(slot) for slot in schema.inputs],
        "Outputs": [slot_text(slot) for slot in schema.outputs],
        "Attributes": [attr_text(attr) for attr in schema.attrs],
        "Gradients": [f"`{name}`" for name in schema.differentiable],
    }
    lines = "".join(f"- {title}: {', '.join(items)}\n" for title, items in facts.items() if items)
    return f"## {schema.type}\n\n{textwrap.fill(schema.doc, 100)}\n\n{lines}"


def generated_files() -> dict[Path, str]:
    schemas = forward_schemas()
    return {
        ROOT / "python/oarlock/ops.pyi": "\n".join([STUB_HEAD, *map(stub, schemas)]),
        ROOT / "docs/reference/ops.md": "\n".join([REFERENCE_HEAD, *map(reference, schemas)]),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
