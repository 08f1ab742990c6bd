"""A table of options as a node's ROS parameters."""

from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from rat_core.errors import InputError
from rat_core.stream.parameters import Option, checked, resolve

# By name; or a function that declares them from the values that the node was given.
Options = Mapping[str, Option] | Callable[[Mapping[str, Any]], Mapping[str, Option]]


def declare(
    node: Node,
    options: Options,
    is_running: Callable[[], bool],
    prepare: Callable[[dict[str, Any]], None] = lambda values: None,
) -> dict[str, Any]:
    """Declare every option, and return a dict that follows the parameters' values.

    Args:
        node: The node.
        options: Their declarations.
        is_running: While this is true, options that are not live cannot change.
        prepare: Gets all the values before a change, and may refuse it with `InputError`.
    """
    # The overrides are the only way to see the values before they are declared.
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    declared = options(given) if callable(options) else options
    values = resolve(given, declared)
    for name, option in declared.items():
        node.declare_parameter(name, values[name], _descriptor(option), ignore_override=True)

    def on_change(changes: list[Parameter]) -> SetParametersResult:
        try:
            new = {c.name: checked(declared[c.name], c.value) for c in changes if c.name in values}
            for name, value in new.items():
                if is_running() and not declared[name].live and value != values[name]:
                    raise InputError(f"{name} is read only when the node starts or is configured")
            prepare(values | new)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        values.update(new)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_change)
    return values


def _descriptor(option: Option) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=option.help + (f" Unit: {option.unit}." if option.unit else ""),
        additional_constraints="" if option.live else "Changes only while unconfigured.",
        read_only=option.read_only,
        dynamic_typing=True,  # `checked` has the last word on types
    )
    if option.limits and isinstance(option.default, float):
        low, high = map(float, option.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif option.limits:
        low, high = map(int, option.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor
