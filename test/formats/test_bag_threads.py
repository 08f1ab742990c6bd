import subprocess
import sys
import threading

import numpy as np
import pytest

from rat_core.formats.bags.storage import BATCH_BYTES, DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.stream.bag import input_messages, read_ahead


def write(path, storage):
    """Several batches, with a topic that first appears among them."""
    random = np.random.default_rng(0)
    messages = [
        ("/a" if n < 150 or n % 2 else "/b", n, random.bytes(BATCH_BYTES // 70)) for n in range(300)
    ]
    with BagWriter(path, storage) as bag:
        for topic, time_ns, data in messages:
            bag.write(topic, DETECTIONS_TYPE, time_ns, data)
    return messages


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_batches_keep_every_message_in_order(tmp_path, storage):
    written = write(tmp_path / "bag", storage)
    with BagReader(tmp_path / "bag") as bag:
        assert list(read_ahead(input_messages(bag, {"/a": "/a", "/b": "/b"}))) == written
        threads = threading.active_count()
        abandoned = read_ahead(input_messages(bag, {"/a": "/a"}))
        next(abandoned)
        abandoned.close()
        assert threading.active_count() == threads and not bag.warnings


def test_an_error_on_the_writing_thread_leaves_no_bag(tmp_path):
    code = f"""
import os, resource, pathlib
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagWriter
resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
with BagWriter(pathlib.Path({str(tmp_path / "bag")!r})) as bag:
    bag.write("/a", DETECTIONS_TYPE, 1, os.urandom({BATCH_BYTES}))
"""
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert done.returncode and "File too large" in done.stderr and not list(tmp_path.iterdir())
