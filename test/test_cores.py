import pytest

from rat_core.cores import check_offline_cores


@pytest.mark.parametrize(
    ("online", "source", "is_refused"),
    [
        ("0-3", "import os; os.abort()", True),
        ("0-3", "", False),
        ("0-7", "import os; os.abort()", False),
    ],
)
def test_an_abort_with_offline_cores_is_explained(
    tmp_path, monkeypatch, online, source, is_refused
):
    (tmp_path / "online").write_text(f"{online}\n")
    (tmp_path / "present").write_text("0-7\n")
    (tmp_path / "onnxruntime.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    if is_refused:
        with pytest.raises(ImportError, match=r"cores 0-3 of 0-7 .*onnxruntime<1\.21"):
            check_offline_cores(tmp_path)
    else:
        check_offline_cores(tmp_path)
