import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from rat_core.cli.main import main
from rat_core.errors import InputError
from rat_core.jobs.runner import Job, JobRunner, _attempt


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stall_once(mark):
    """A call whose first attempt notes its process and hangs. Workers cannot import this file."""
    code = f"""
import os, time
if not os.path.exists({str(mark)!r}):
    os.symlink(str(os.getpid()), {str(mark)!r} + '.pid')
    open({str(mark)!r}, 'w').close()
    time.sleep(300)
"""
    return partial(exec, code, {})


def stalled_process(mark):
    wait_for(mark.exists)
    return int(os.readlink(f"{mark}.pid"))


def test_a_job_that_kills_its_process_or_raises_fails_alone():
    calls = [partial(abs, -1), partial(os._exit, 9), partial(int, "x"), *[partial(abs, -2)] * 3]
    with JobRunner(2, force=True) as runner:
        outcomes = runner.run([Job(str(at), call) for at, call in enumerate(calls)], "")
    assert [outcome.value for outcome in outcomes] == [1, None, None, 2, 2, 2]
    assert "died" in outcomes[1].error and "ValueError" in outcomes[2].error


def test_an_interrupt_that_numba_wrapped_stops_the_run_and_other_faults_do_not():
    def wrapped(cause):
        inner = SystemError()
        inner.__cause__ = cause
        raise SystemError from inner

    with pytest.raises(KeyboardInterrupt):
        _attempt(Job("", partial(wrapped, KeyboardInterrupt())))
    assert "SystemError" in _attempt(Job("", partial(wrapped, ValueError()))).error


def test_a_failed_job_is_tried_again_and_a_finished_one_is_not(tmp_path):
    job = Job("read", partial(Path.read_text, tmp_path / "late.txt"))
    with JobRunner(1) as runner:
        assert "late.txt" in runner.run([job], "")[0].error
        (tmp_path / "late.txt").write_text("here")
        outcomes = [runner.run([job], "")[0] for _ in range(2)]
    assert [(each.value, each.skipped) for each in outcomes] == [("here", False), ("here", True)]


def test_jobs_run_without_a_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with JobRunner(1) as runner:
        assert runner.run([Job("", partial(abs, -3))], "")[0].value == 3


def test_an_output_cannot_reach_an_input_through_a_link(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    job = Job("", os.getpid, (tmp_path / "data",), tmp_path / "link/out.txt")
    with JobRunner(1) as runner, pytest.raises(InputError, match="over the input"):
        runner.run([job], "")


@pytest.mark.parametrize(
    ("how", "swallowed"),
    [("killed", "()"), ("killed", "BaseException"), ("ctrl-c", "()"), ("interrupted alone", "()")],
)
def test_workers_end_with_the_command_and_tidy_up(tmp_path, how, swallowed):
    stall = f"""
from contextlib import suppress
from pathlib import Path
from rat_core.files import atomic_path
with suppress({swallowed}), atomic_path(Path({str(tmp_path / "out/video.mp4")!r})):
    exec({stall_once(tmp_path / "mark").args[0]!r})
"""
    code = f"""
import signal
from functools import partial
from rat_core.jobs.runner import Job, JobRunner
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit it ignored
with JobRunner(2, force=True) as runner:
    runner.run([Job("", partial(exec, {stall!r}, {{}})), Job("", int)], "")
"""
    command = subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, start_new_session=True
    )
    stalled_process(tmp_path / "mark")
    if how == "killed":
        command.kill()
    elif how == "ctrl-c":
        os.killpg(command.pid, signal.SIGINT)
    else:
        command.send_signal(signal.SIGINT)
    command.communicate(timeout=60)  # the pipe closes with the last worker
    assert not list((tmp_path / "out").iterdir())


def test_a_cluster_finishes_after_a_worker_is_killed_mid_job(cluster, tmp_path):
    jobs = [Job("stall", stall_once(tmp_path / "mark")), *[Job("pid", os.getpid)] * 4]
    with (
        ThreadPoolExecutor() as threads,
        JobRunner(None, cluster.scheduler_address, force=True) as runner,
    ):
        killed = threads.submit(lambda: os.kill(stalled_process(tmp_path / "mark"), signal.SIGKILL))
        outcomes = runner.run(jobs, "")
        killed.result()
    assert [outcome.error for outcome in outcomes] == [None] * 5
    assert os.getpid() not in [outcome.value for outcome in outcomes]


def test_commands_give_the_same_output_on_a_cluster(cluster, tmp_path, capsys):
    pytest.importorskip("optuna")
    for name, speed in {"slow": 1, "fast": 4}.items():
        rows = [f"{t / 10},{speed * t},0,{speed * t + 40},80,1" for t in range(20)]
        for suffix, last in {".csv": "score", ".gt.csv": "id"}.items():
            (tmp_path / (name + suffix)).write_text("\n".join([f"stamp,x1,y1,x2,y2,{last}", *rows]))
    data, out, tuned = str(tmp_path), str(tmp_path / "out"), str(tmp_path / "tuned.yaml")
    commands = (
        ["track", data, "-o", out],
        ["evaluate", data, out, "--json"],
        ["tune", data, "-o", tuned, "--trials", "2"],
    )
    printed = []
    for where in (["--scheduler", cluster.scheduler_address], ["--jobs", "1"]):
        assert [main([*command, *where, "--force"]) for command in commands] == [0, 0, 0]
        printed.append((capsys.readouterr().out, Path(out, "fast.csv").read_text()))
    assert printed[0] == printed[1]


# Opens a back end as on a machine with TensorRT, and says in its error how often it tried the GPU.
GPU_ATTEMPTS = """
from unittest.mock import patch
from rat_core.runtime import backend, model_file
model = model_file.open_model(model_file.shipped_models()["default"])
with patch.object(backend, "absence", lambda _: None), patch.object(backend, "GpuBackend") as gpu:
    backend.open_backend(name, model)
raise ValueError(f"{gpu.call_count} attempts")
"""


@pytest.mark.parametrize("where", ["here", "pool", "cluster"])
def test_workers_leave_the_gpu_alone_unless_it_is_named(where, request):
    names = "auto", "auto-fp16", "tensorrt"
    jobs = [Job(name, partial(exec, GPU_ATTEMPTS, {"name": name})) for name in names]
    address = request.getfixturevalue("cluster").scheduler_address if where == "cluster" else None
    with JobRunner(1 if where == "here" else 2, address) as runner:
        attempts = [outcome.error.split()[-2] for outcome in runner.run(jobs, "")]
    assert attempts == list("111" if where == "here" else "001")
