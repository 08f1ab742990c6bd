"""Play a bag through a live tracker, losing no message, and record the result."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node


def fail_with_node(event: ProcessExited, context: LaunchContext) -> None:
    """Without this, `ros2 launch` exits with 0 although nothing was recorded."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"the replay failed with exit code {event.returncode}")


def generate_launch_description() -> LaunchDescription:
    options = [
        ("output", None, "The new bag: the input's topics and the tracker's"),
        ("config", "", "Parameter file; one that lists sensors starts the fusion node"),
        ("detections", "", "The bag's detections topic, if it has several"),
        ("camera_info", "", "The bag's camera_info topic, if it has several"),
        ("image", "", "The bag's image topic, to track with the camera"),
        ("embeddings", "", "The bag's embeddings topic, to track with them"),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The bag to play"),
            *(
                DeclareLaunchArgument(name, default_value=default, description=description)
                for name, default, description in options
            ),
            Node(
                package="rat_tracker_ros",
                executable="replay_node",
                arguments=[
                    LaunchConfiguration("bag"),
                    *([f"--{name}=", LaunchConfiguration(name)] for name, _, _ in options),
                ],
                output="screen",
                on_exit=fail_with_node,
            ),
        ]
    )
