import subprocess
import sys

from rat_core.kernels import cache

# It runs the commands in one process, and fails at the first kernel that is not in the cache.
WITHOUT_COMPILING = """
import shlex, sys
from numba.core import event
from rat_core.cli.main import main

class Refuse(event.Listener):
    def on_start(self, started):
        sys.exit(f"compiled {started.data['dispatcher']} for {started.data['args']}")
    def on_end(self, ended):
        pass

event.register("numba:compile", Refuse())
sys.exit(any(main(shlex.split(command)) for command in sys.argv[1:]))
"""


def test_the_commands_then_compile_nothing(rat, mot_folder):
    ran = rat("compile")
    assert ran.code == 0 and ran.out.endswith(f"{cache.CACHE_FOLDER}\n")
    commands = [
        "track a -o online -j1 --preset ocsort-stram",
        "track a -o offline -j1 --offline",
        "convert a bag",
        "replay bag -o tracked -j1",
        "demo --seconds 2",
        "replay demo/drive -o labels -j1 --offline",
    ]
    command = [sys.executable, "-c", WITHOUT_COMPILING, *commands]
    done = subprocess.run(command, cwd=mot_folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_cache_that_cannot_be_written_is_an_error(rat, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "CACHE_FOLDER", tmp_path / "file" / "kernels")
    ran = rat("compile")
    assert ran.code == 2 and "set NUMBA_CACHE_DIR" in ran.err


def test_an_unknown_part_is_refused(rat):
    ran = rat("compile", "camera", "lidar")
    assert ran.code == 2 and "no part 'lidar'" in ran.err and not ran.out
