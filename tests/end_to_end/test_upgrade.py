"""Worlds that release 0.1.0 stored play on as they did there. The fixture has every fourth of those frames."""

import shutil

import numpy as np
from PIL import Image

from tests.end_to_end.servers import router
from tests.faults.players import worst_psnr
from tests.journal.test_released import FORKS
from worldloom.client import Client

MIN_PSNR = 40  # On the processor that made the fixture they are the same. Another may round differently.


def test_a_data_folder_and_a_world_file_play_on(tmp_path):
    expected = np.asarray(Image.open(FORKS / "fork-played-on.png")).reshape(-1, 64, 128, 3)
    shutil.copytree(FORKS / "data", tmp_path / "data")
    server = router(tmp_path).start()
    try:
        with Client(server.address) as client:
            (stored,) = [session for session in client.list_sessions() if session.labels.get("name") == "fork"]
            for session in (stored, client.import_session(FORKS / "fork.world")):
                with client.play(session) as stream:
                    frames = stream.step("w+right-8")[3::4]
                assert len(frames) == len(expected) and worst_psnr(frames, expected) >= MIN_PSNR
    finally:
        server.stop()
