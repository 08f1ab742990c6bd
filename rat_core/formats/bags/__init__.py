"""ROS 2 bags, read and written without a ROS install."""
