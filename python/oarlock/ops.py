"""One function for each forward op, made from the registry. docs/reference/ops.md lists them."""

from oarlock import registry as _registry
from oarlock import wrappers as _wrappers

globals().update(
    (_wrappers.wrapper_name(schema), _wrappers.make_wrapper(schema))
    for schema in _registry.forward_schemas()
)
