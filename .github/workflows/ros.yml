# The steps of docs/quickstart.md, then the tests that ROS's NumPy 1 allows, and the Dockerfile.
name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 1g # Fast DDS sends images through shared memory
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
      # ROS's own plugins do not load in a recent pytest.
      PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          path: src/rat_tracker_ros
          persist-credentials: false

      - name: Install Ubuntu's and ROS's packages
        run: |
          apt-get update
          apt-get install -y --no-install-recommends python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y --skip-keys rviz2

      - name: Build
        run: |
          source /opt/ros/${{ matrix.distro }}/setup.bash
          python3 -m venv --system-site-packages "$HOME/rat-venv"
          source "$HOME/rat-venv/bin/activate"
          pip install "numpy<2" ./src/rat_tracker_ros
          python -m colcon build --packages-select rat_tracker_ros
          rat compile

      - name: Test
        working-directory: src/rat_tracker_ros
        run: |
          source /opt/ros/${{ matrix.distro }}/setup.bash
          source "$HOME/rat-venv/bin/activate"
          pip install "numpy<2" "pytest>=8.4" hypothesis "setuptools>=70.1,<80" "packaging>=24.2"
          # Without these the node's tests would be skipped, and all would look well.
          python -c "import rclpy, vision_msgs, cv_bridge, launch_ros"
          python -m pytest test/node test/stream test/formats/test_cdr*.py test/tracking/test_tracker.py

  image:
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Build
        run: docker build -t rat_tracker_ros --build-arg ROS_DISTRO=${{ matrix.distro }} .

      - name: Track as another user, with the kernels in the image
        run: |
          docker run --rm rat_tracker_ros ros2 launch rat_tracker_ros tracker.launch.py --show-args
          docker run --rm --user 4321 rat_tracker_ros \
            python -c "import rat_core, rclpy; rat_core.Tracker()" 2>&1 | tee log
          if grep -q Compiling log; then exit 1; fi
        shell: bash
