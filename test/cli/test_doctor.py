import numpy as np
import pytest

from rat_core.cli.backend_timing import measure
from rat_core.runtime.backend import CpuBackend, absence
from rat_core.tracking.learned.associator import open_associator_model


def test_the_report_covers_every_back_end(rat):
    report = rat("doctor", "--frames", 2, "--json").json
    assert report["versions"]["numpy"] == np.__version__
    assert set(report["backends"]) == {"cpu", "tensorrt", "tensorrt-fp16", "cuda"}
    crowds = report["backends"]["cpu"]["crowds"]
    assert [crowd["objects"] for crowd in crowds] == [20, 200, 1000]
    assert all(0 < crowd["network_us"] < crowd["frame_us"] for crowd in crowds)
    assert "crowds" in report["backends"][report["auto"]["backend"]]


@pytest.mark.skipif(not absence("tensorrt"), reason="TensorRT is installed")
def test_a_missing_back_end_is_an_error_only_when_asked_for(rat):
    ran = rat("doctor", "--frames", 1)
    assert ran.code == 0 and "auto uses cpu: the package" in ran.out
    assert "'tensorrt' cannot run" in ran.out and "1000" in ran.out
    ran = rat("doctor", "--backend", "tensorrt")
    assert ran.code == 2 and "is not installed" in ran.err


def test_ros_is_found_without_a_distribution_name(rat, monkeypatch):
    pytest.importorskip("rclpy")
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    report = rat("doctor", "--backend", "cpu", "--frames", 1, "--json").json
    assert report["versions"]["ros"].startswith("rclpy ")


def test_a_disagreement_is_measured():
    class Skewed(CpuBackend):
        def run(self, inputs):
            return [output * 1.01 for output in super().run(inputs)]

    model = open_associator_model(None)
    found = measure(Skewed(model), CpuBackend(model), objects=20, frames=2)
    assert found.disagreement == pytest.approx(0.01, rel=0.01)
