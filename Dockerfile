# The steps of docs/quickstart.md, on the official ROS image.
#
#   docker build -t rat_tracker_ros --build-arg ROS_DISTRO=jazzy .
#   docker run --rm -it --network host --ipc host rat_tracker_ros \
#       ros2 launch rat_tracker_ros tracker.launch.py detections:=/camera/detections
#   docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" rat_tracker_ros \
#       rat track drive -o tracks

ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/rat

# RViz is large, and usually runs on the host. --build-arg SKIP_KEYS= adds it.
ARG SKIP_KEYS=rviz2
ARG DEBIAN_FRONTEND=noninteractive
COPY package.xml src/rat_tracker_ros/
# The base image sets the versions of Ubuntu's packages.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install --from-paths src --ignore-src -y --dependency-types exec \
        --skip-keys "$SKIP_KEYS" \
    && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/rat/venv/bin:$PATH NUMBA_CACHE_DIR=/opt/rat/cache
COPY . src/rat_tracker_ros/
# setup.py sets the versions of Python's packages. Ubuntu's OpenCV and cv_bridge need NumPy 1.
# hadolint ignore=DL3013,SC1090
RUN /usr/bin/python3 -m venv --system-site-packages venv \
    && source "/opt/ros/$ROS_DISTRO/setup.bash" \
    && pip install --no-cache-dir "numpy<2" ./src/rat_tracker_ros \
    && python -m colcon build --base-paths src --packages-select rat_tracker_ros \
    && rm -rf build log

# Any user may write logs, and kernels too: another kind of CPU compiles its own.
RUN rat compile \
    && install -d -m 1777 "$NUMBA_CACHE_DIR/kernels" /home/rat /data

ENV HOME=/home/rat
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["/bin/bash", "-c", "source /opt/rat/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "rat_tracker_ros", "tracker.launch.py"]
