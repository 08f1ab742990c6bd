"""ROS 2 messages to and from their serialised (CDR) bytes."""
