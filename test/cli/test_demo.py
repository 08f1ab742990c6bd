import pytest

from rat_core.formats.bags.storage import BagReader

cv2 = pytest.importorskip("cv2")


def test_the_demo_prints_the_scores_of_its_bags_and_draws_every_frame(rat, tmp_path):
    folder = tmp_path / "demo"
    rat("demo", "-o", folder, "--seconds", 1, "--seed", 1)  # a second run replaces the first
    result = rat("demo", "-o", folder, "--seconds", 3)

    assert result.code == 0
    assert "offline" in result.out
    scores = rat("replay", folder / "drive", "-o", tmp_path / "again", "--json").json["combined"]
    assert scores["HOTA"] > 40
    assert f"{scores['HOTA']:.2f}" in result.out
    video = cv2.VideoCapture(str(folder / "drive.mp4"))
    assert (
        video.get(cv2.CAP_PROP_FRAME_COUNT) == BagReader(folder / "drive").counts["/detections_3d"]
    )


@pytest.mark.parametrize("name", ["drive.mp4", "drive/notes.txt"])
def test_the_users_files_are_not_replaced(rat, tmp_path, name):
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    assert rat("demo", "-o", tmp_path, "--seconds", 1).code == 2
    assert file.read_text() == "mine"


@pytest.mark.parametrize("option", [("--seconds", 0), ("--seconds", "nan"), ("--seed", -1)])
def test_an_impossible_drive_is_refused(rat, tmp_path, option):
    assert option[0] in rat("demo", "-o", tmp_path, *option).err
