import json
import shutil

import pytest

from rat_core.papers.ratracker.experiments import DATA_SETS, TABLES

pytest.importorskip("torch")
pytest.importorskip("sklearn")

QUICK = ("--epochs", 1, "--batches", 2, "--seeds", 1, "-j", 1)


@pytest.fixture
def data_folder(mot_folder, pictured, tmp_path):
    copies = {"MOT17-train/b": "b", "MOT17-val/c": "c"} | dict.fromkeys(DATA_SETS["MOT15-val"], "a")
    for target, source in copies.items():
        shutil.copytree(mot_folder / source, tmp_path / "data" / target)
    return tmp_path / "data"


def test_tables_and_the_plot_are_written_and_a_rerun_trains_nothing(rat, data_folder, tmp_path):
    output = tmp_path / "paper"
    command = ("reproduce", data_folder, "-o", output, "--tables", 2, 4, "tsne", *QUICK)
    ran = rat(*command)
    assert ran.code == 0, ran.err
    assert "Rows are left out for lack of BDD100K, MOT20." in ran.out
    assert (output / "tables.md").read_text(encoding="utf-8") in ran.out
    assert (output / "tsne.png").read_bytes().startswith(b"\x89PNG")
    scores, costs, clusters = json.loads((output / "results.json").read_text())["tables"].values()
    assert list(scores) == ["MOT17-val", *(f"MOT17-val + {n}" for n in ("TRAM", "SRAM", "STRAM"))]
    assert all(figures["IDF1"] > 90 for (figures,) in scores.values())
    assert 0 == costs["bytetrack"][0]["MFLOP"] < costs["bytetrack + STRAM"][0]["MFLOP"]
    assert list(clusters["jde + STRAM"][0]) == ["ETH-Sunnyday", "TUD-Stadtmitte"]

    written = {path: path.stat().st_mtime_ns for path in (output / "models").iterdir()}
    assert rat(*command).out == ran.out
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_missing_data_and_an_output_inside_the_data_are_refused(rat, data_folder, tmp_path):
    ran = rat("reproduce", tmp_path / "données", "-o", tmp_path / "paper", "--tables", 1)
    assert ran.code == 2 and "must hold the folders MOT17-train, MOT17-val" in ran.err
    ran = rat("reproduce", data_folder, "-o", data_folder / "MOT17-val", *QUICK)
    assert ran.code == 2 and "over the input" in ran.err


def test_no_model_is_scored_on_what_it_learnt_from_and_no_threshold_is_changed():
    for run in (run for table in TABLES.values() for run in table.rows.values()):
        assert all(set(DATA_SETS[run.data]).isdisjoint(DATA_SETS[m.data]) for m in run.models)
        assert set(dict(run.settings)) <= {"ram_weight", "spatial_share", "look_weight"}
