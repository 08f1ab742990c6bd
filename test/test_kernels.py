import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import rat_core
from rat_core.kernels import copy_record, flat_view, kernel
from rat_core.kernels.sorting import sorted_rows

SOURCES = {
    "far/constants.py": "from typing import NamedTuple\nFACTOR = 2\n"
    "class Pair(NamedTuple):\n    a: int\n    b: int\n",
    "near/callee.py": """
from far.constants import FACTOR
from rat_core.kernels import borrowing_kernel

@borrowing_kernel
def scaled(values, index):
    "A docstring."
    return FACTOR * values[index]

def unrelated():
    return "before"
""",
    "program.py": """
import sys
import numpy as np
from far.constants import Pair
from near import callee
from rat_core.kernels import kernel

@kernel
def outer(values, pair):
    return callee.scaled(values, 2) + pair.a

print(outer(np.arange(5)[: int(sys.argv[1])], Pair(a=0, b=100)))
""",
}
COMPILING = "Compiling the tracker's kernels"


class Program:
    """A kernel that calls one in another package, which reads a constant from a third."""

    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(source)

    def start(self, length=5, **variables):
        usual = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_CACHE_DIR": str(self.folder)}
        command = [sys.executable, "-B", self.folder / "program.py", str(length)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | usual | variables, text=True, **pipes)

    def run(self, **variables):
        return self.start(**variables).communicate()

    def edit(self, name, old, new):
        source = (self.folder / name).read_text()
        assert old in source
        (self.folder / name).write_text(source.replace(old, new))


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def test_a_kernel_is_compiled_again_only_when_something_in_it_changes(program):
    out, err = program.run()
    assert out == "4\n" and err.count(COMPILING) == 1
    program.edit("near/callee.py", "before", "after")
    program.edit("near/callee.py", "A docstring", "Another")
    program.edit("program.py", "@kernel", "# A comment.\n@kernel")
    assert program.run() == ("4\n", "")
    for name, old, new, result in [
        ("far/constants.py", "FACTOR = 2", "FACTOR = 3", "6\n"),
        ("near/callee.py", "FACTOR *", "FACTOR +", "5\n"),
        ("far/constants.py", "a: int\n    b: int", "b: int\n    a: int", "5\n"),
    ]:
        program.edit(name, old, new)
        out, err = program.run()
        assert out == result and COMPILING in err


def test_a_damaged_cache_heals_while_two_processes_start(program):
    program.run()
    (file,) = program.folder.rglob("*.nbc")
    sound = file.read_bytes()
    middle = len(sound) // 2
    for damaged in (b"", sound[:middle], sound[:middle] + b"\xff" * 8 + sound[middle + 8 :]):
        file.write_bytes(damaged)
        results = [process.communicate() for process in (program.start(), program.start())]
        assert [out for out, _ in results] == ["4\n", "4\n"]
        assert any(COMPILING in err for _, err in results)
    assert program.run() == ("4\n", "")


def test_without_a_writable_cache_kernels_run_and_say_why(program):
    out, err = program.run(NUMBA_CACHE_DIR=str(program.folder / "program.py" / "cache"))
    assert out == "4\n" and err.count("set NUMBA_CACHE_DIR") == 1
    assert not list(program.folder.rglob("*.nbc"))


def test_bounds_checking_is_not_defeated_by_the_cache(program):
    assert program.run(length=2)[0] == "4\n"
    assert "IndexError" in program.run(length=2, NUMBA_BOUNDSCHECK="1")[1]


def test_a_second_installation_compiles_nothing(tmp_path):
    for preset in "default", "ocsort-stram":
        rat_core.Tracker(preset)
    shutil.copytree(Path(rat_core.__file__).parent, tmp_path / "rat_core")
    code = "import rat_core as r; r.Tracker(); r.Tracker('ocsort-stram'); print(r.__file__)"
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path)) and COMPILING not in done.stderr


def test_compiling_leaves_numba_usable_for_other_code(tmp_path, monkeypatch):
    monkeypatch.setattr("rat_core.kernels.cache.CACHE_FOLDER", tmp_path)

    def smallest(values):
        return min(np.sort(values)[0], 5.0)

    values = np.array([3.0, 2.0])
    assert kernel(smallest)(values) == numba.njit(smallest, error_model="numpy")(values) == 2
    assert gc.isenabled()


def test_a_failed_import_shows_its_cause(tmp_path):
    (tmp_path / "numba.py").write_text("import os\nos.Tracer")  # as beside an old `coverage`
    command = [sys.executable, "-c", "from rat_core import Tracker"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "has no attribute 'Tracer'" in done.stderr.splitlines()[-1]


def test_copy_record_copies_one_whole_record():
    @kernel
    def copy_inner(table):
        copy_record(table[0].inner, table[2].inner)

    table = np.zeros(3, [("before", "i8"), ("inner", [("a", "f8"), ("b", "?")]), ("after", "i8")])
    table[2] = 1, (2.5, True), 3
    copy_inner(table)
    assert table[:2].tolist() == [(0, (2.5, True), 0), (0, (0.0, False), 0)]


def test_a_flat_view_shares_and_outlives_its_array():
    row = np.dtype([("a", "f4"), ("b", "f4")])

    @kernel
    def as_rows():
        values = np.ones((2, 4), np.float32)
        rows = flat_view(values, row)
        values[1, 1] = 7
        return rows

    assert as_rows().tolist() == [(1, 1), (1, 1), (1, 7), (1, 1)]


@pytest.mark.parametrize("shape", [(0, 1), (1, 1), (37, 1), (64, 2), (301, 6)])
def test_rows_are_sorted_as_lexsort_does(shape):
    keys = np.random.default_rng(0).integers(-2, 2, shape).astype(float)
    assert sorted_rows(keys).tolist() == np.lexsort(keys.T[::-1]).tolist()
