"""Files as each format version wrote them. Never regenerate these: add the next version's."""

from pathlib import Path

import pytest
import yaml

from rat_core import Tracker
from rat_core.formats.config import load_settings
from rat_core.runtime.model_file import open_model
from rat_core.runtime.storage import load_network

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("model-*.onnx")), ids=lambda path: path.name)
def test_a_stored_model_tracks_and_can_be_trained_on(path):
    tracker = Tracker(model=path, match_probability=0.01)
    for frame in range(15):
        tracks = tracker.update([[0, 0, 50, 100]], [0.9], frame / 30)
    assert tracks.ids.tolist() == [1]
    assert load_network(open_model(path)).architecture.width == 8


@pytest.mark.parametrize("path", sorted(HERE.glob("config-*.yaml")), ids=lambda path: path.name)
def test_a_stored_config_loads_whole(path):
    written = yaml.safe_load(path.read_text())["/**"]["ros__parameters"]
    keywords = load_settings(path)
    assert keywords == {name: value for name, value in written.items() if name != "config_format"}
    assert Tracker(**keywords).settings.max_hidden == written["max_hidden"]
