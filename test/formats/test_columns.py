"""Text files as people save them give the clean file's boxes, or the line and the cause."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rat_core.errors import InputError
from rat_core.formats.benchmarks import mot
from rat_core.formats.sequence import Sequence

CLEAN = "1,4,1010.5,20,30.125,40,0.9,-1,-1,-1\n2,4,12,21.25,30,40,0.8,-1,-1,-1\n"
BOXES = [[1010.5, 20, 1040.625, 60], [12, 21.25, 42, 61.25]]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("été") / "boxes.txt"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mot.read_results(path, Sequence("s", 5))

    return read


def assert_clean(table):
    assert (table.frames.tolist(), table.ids.tolist()) == ([0, 1], [4, 4])
    assert (table.boxes.tolist(), table.scores.tolist()) == (BOXES, [0.9, 0.8])


@given(
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(
        ["", HEADER, "Run 12, résumé\n", f"Title\n\n{HEADER.upper()}", "# 1 2 3 4\n"]
    ),
    between=st.sampled_from(["", "\n", ",,,,\n", "# note\n"]),
    flags=st.sets(
        st.sampled_from(["bom", "reversed", "seven", "floats", "quoted", "commas", "trailing"])
    ),
)
def test_any_mix_of_habits(read, separator, newline, above, between, flags):
    rows = [line.split(",")[: 7 if "seven" in flags else 10] for line in CLEAN.splitlines()]
    if "floats" in flags:
        rows = [[str(float(cell)) for cell in row] for row in rows]
    if "commas" in flags and "," not in separator:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    if "quoted" in flags:
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    lines = [separator.join(row + [""] * ("trailing" in flags)) + "\n" for row in rows]
    text = above.replace(",", separator) + between.join(lines[:: -1 if "reversed" in flags else 1])
    assert_clean(read("\ufeff" * ("bom" in flags) + text.replace("\n", newline)))


@pytest.mark.parametrize(
    "text",
    [
        "Score,Track ID,Frame,xmin,ymin,xmax,ymax\n"
        "0.9,4,1,1010.5,20,1040.625,60\n0.8,4,2,12,21.25,42,61.25",
        ",frame,id,cx,cy,w,h,conf\n0,1,4,1025.5625,40,30.125,40,0.9\n1,2,4,27,41.25,30,40,0.8",
        "Run 3, camera 2, 1920 x 1080 at 30 fps\n" + HEADER + CLEAN,
        HEADER + CLEAN.replace("\n", "\n" + HEADER, 1),
    ],
)
def test_a_header_decides_the_columns(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", HEADER])
def test_a_file_without_rows_is_empty(read, text):
    assert len(read(text)) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("21.25", "n/a"), "line 4: column 4 is 'n/a'"),
        ("x" + CLEAN, "line 1: column 1 is 'x1'"),
        ("1,4,1\n" + CLEAN, "line 1: expected the columns"),
        (CLEAN[:-14], "line 2: line 1 has 10 columns, and this 6"),
        (CLEAN.replace("2,4", "2.5,4"), "line 2: the frame is 2.5"),
        (CLEAN.replace("2,4", "2,1e18"), "line 2: the id is 1e18"),
        ("1;4;1.010;20;30;40;0,9", "line 1: the mark in '1.010'"),
        ("1\t4\t1,010\t20\t30\t40\t1", "line 1: the mark in '1,010'"),
        ("1,4,5,6\n", "line 1: expected the columns frame, id"),
        ("<html>Not found</html>", "line 1: no rows of numbers"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
    ],
)
def test_the_line_and_cause_are_named(read, content, message):
    with pytest.raises(InputError, match=f"boxes.txt, {message}"):
        read(content)


@given(
    st.integers(0, len(CLEAN)), st.integers(0, 9), st.text('0123456789,;.-e"# \t\nxn\0', max_size=9)
)
def test_damage_gives_usable_tracks_or_an_input_error(read, start, cut, junk):
    try:
        table = read(CLEAN[:start] + junk + CLEAN[start + cut :])
    except InputError as error:
        assert "boxes.txt, line " in str(error)
    else:
        assert np.isfinite(table.boxes).all() and set(table.frames) <= set(range(5))
