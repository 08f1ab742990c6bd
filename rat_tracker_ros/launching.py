"""What the launch files share: their arguments, and how those reach a node."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.conditions import IfCondition
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from rat_core.formats.config import require_section

Argument = tuple[str, str | None, str]  # name, default, description

TF_TOPICS = {"/tf": "Input: transforms that change", "/tf_static": "Input: fixed transforms"}
# Most are empty by default, as a value would override the config file and a parent launch file.
OPTIONS: list[Argument] = [
    ("namespace", "", "Namespace of the node and of its relative topics"),
    ("config", "", "Parameter file; empty for the package's own, in config/"),
    ("use_sim_time", "", "true to take the time from /clock; empty leaves the parameter as it is"),
    ("first_id", "", "The lowest track id; empty leaves the parameter as it is"),
    ("rviz", "false", "Show the tracks in RViz"),
]


class NodeMaker:
    """Makes nodes from the `OPTIONS` of a launch.

    Args:
        context: The launch.
        name: The node that the parameter file must have a section for.
        shipped: The package's parameter file, for when none is given.
        topics: Each is remapped by the argument of its name.
        is_base: Whether a file that is given adds to the package's, rather than replacing it.
    """

    def __init__(
        self,
        context: LaunchContext,
        name: str,
        shipped: str,
        topics: Iterable[str],
        *,
        is_base: bool = False,
    ) -> None:
        given = {each: LaunchConfiguration(each).perform(context) for each, _, _ in OPTIONS}
        self._folder = Path(get_package_share_directory("rat_tracker_ros"), "config")
        self._overrides = {
            each: ParameterValue(LaunchConfiguration(each), value_type=kind)
            for each, kind in (("use_sim_time", bool), ("first_id", int))
            if given[each]
        }
        self._files, defaults = [], []
        if given["config"]:
            self._files = [Path(given["config"]).expanduser()]
            parent = context.launch_configurations.get("ros_namespace", "")
            require_section(
                self._files[0], str(PurePosixPath("/", parent, given["namespace"], name))
            )
        if is_base or not given["config"]:
            # ROS arguments come before all other parameters, and so give way to them.
            defaults = ["--params-file", str(self._folder / shipped)]
        self._shared: dict[str, Any] = {
            "namespace": given["namespace"],
            "remappings": [(topic, LaunchConfiguration(topic.lstrip("/"))) for topic in topics],
            "ros_arguments": defaults,
        }

    def node(self, executable: str, values: Mapping[str, Any] | None = None) -> Node:
        """One of the package's nodes. `values` override its parameter file."""
        return Node(
            package="rat_tracker_ros",
            executable=executable,
            parameters=[*self._files, *filter(None, [{**self._overrides, **(values or {})}])],
            output="screen",
            **self._shared,
        )

    def rviz(self, layout: str) -> Node:
        return Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(self._folder / layout)],
            parameters=[*self._files, *filter(None, [self._overrides])],
            condition=IfCondition(LaunchConfiguration("rviz")),
            **self._shared,
        )


def describe(
    actions: Callable[[LaunchContext], list[Any]],
    topics: Mapping[str, str],
    options: Iterable[Argument],
) -> LaunchDescription:
    """A launch of `actions`, with an argument for each of `topics`, by its description."""
    arguments = [(topic.lstrip("/"), topic, text) for topic, text in topics.items()]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in (*arguments, *options)
    ]
    # The group keeps these defaults from reaching the rest of a parent launch file.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=actions)])])
