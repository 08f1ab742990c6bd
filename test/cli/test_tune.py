import pytest

from rat_core import Tracker
from rat_core.formats.config import load_settings

pytest.importorskip("optuna")
pytest.importorskip("trackeval")


@pytest.fixture
def tune(rat, tmp_path):
    """Starts from a tracker that forgets too soon to bridge the gap in each sequence."""
    (tmp_path / "start.yaml").write_text("preset: bytetrack\nmax_hidden: 0.1\n")
    fixed = ("--config", tmp_path / "start.yaml", "-o", tmp_path / "tuned.yaml", "--trials", 5)
    return lambda data, *arguments: rat("tune", data, *fixed, "-j", 1, "--json", *arguments)


def test_the_written_settings_give_the_held_out_score(rat, tune, mot_folder, tmp_path):
    outcome = tune(mot_folder, "--low-score", 0.2).json
    held_out = outcome["held_out"]
    assert (outcome["searched"]["sequences"], held_out["sequences"]) == (["a", "c"], ["b"])
    assert held_out["tuned"] > held_out["start"] + 3
    settings = Tracker(**load_settings(tmp_path / "tuned.yaml")).settings
    assert settings.max_hidden > 0.6 and settings.low_score == 0.2
    rat("track", mot_folder / "b", "-o", tmp_path / "out", "--config", tmp_path / "tuned.yaml")
    scores = rat("evaluate", mot_folder / "b", tmp_path / "out", "--json").json
    assert scores["combined"]["HOTA"] == pytest.approx(held_out["tuned"])


def test_a_gain_that_does_not_carry_over_is_not_written(tune, mot_folder, tmp_path):
    (mot_folder / "c/det/det.txt").write_text("")
    outcome = tune(mot_folder, "--hold-out", "c").json
    assert outcome["searched"]["tuned"] > outcome["searched"]["start"] and not outcome["improved"]
    assert load_settings(tmp_path / "tuned.yaml")["max_hidden"] == 0.1


def test_a_rerun_tracks_nothing(tune, mot_folder, monkeypatch):
    first = tune(mot_folder).json
    monkeypatch.setattr("rat_core.evaluation.running.track_sequence", None)
    assert tune(mot_folder).json == first
    assert tune(mot_folder, "--force").code != 0


def test_one_bag_is_split_in_time_and_a_bad_one_is_reported(rat, tune, mot_folder, tmp_path):
    rat("convert", mot_folder / "a", tmp_path / "fleet/good")
    (tmp_path / "fleet/bad.mcap").write_bytes(b"not a bag")
    ran = tune(tmp_path / "fleet")
    assert ran.code == 3 and "bad" in ran.err
    assert "good (first two thirds)" in ran.out and "good (last third)" in ran.out
    assert load_settings(tmp_path / "tuned.yaml")["preset"] == "bytetrack"


@pytest.mark.parametrize(
    ("names", "cause"), [("z", "no usable sequence z"), ("abc", "no sequence")]
)
def test_an_impossible_hold_out_is_refused(tune, mot_folder, names, cause):
    ran = tune(mot_folder, "--hold-out", *names)
    assert ran.code == 2 and cause in ran.err
