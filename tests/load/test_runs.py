"""The load test against real servers."""

import contextlib
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.stand_ins import fetch
from tests.end_to_end.servers import IMAGE, router
from tests.load.deployments import hollow_deployment, load_test
from tests.processes import free_port
from worldloom.client import Client
from worldloom_loadtest.playout import Playout


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """pocket, slowed to a chunk of 700 ms."""
    port = free_port()
    server = router(tmp_path_factory.mktemp("emulated"), "--timing-profile", "700ms", "--admin-port", port).start()
    server.admin = f"http://127.0.0.1:{port}"
    yield server
    server.kill()


def time_a_press(server, at_frame):
    """Check that the press is timed to the first frame whose pixels turn. Gives that frame, and the chunks' reports."""
    playout, frames, timed, reports = Playout(16, 0.03), [], None, []
    with Client(server.address) as client:
        session = client.create_session(IMAGE, "day", lossless=True)
        with client.play(session, on_event=reports.append) as stream:
            for frame in stream.frames():
                frames.append(frame.pixels.astype(int))
                if playout.frame(frame.timestamp, frame.input_sequence, time.monotonic()).latencies:
                    timed = frame.index
                    break
                if frame.index == at_frame:
                    playout.press(stream.hold("right"), time.monotonic())
        client.delete_session(session)

    def pan(index):
        """Pixels by which the picture has moved left since the frame before."""
        return np.argmin([np.abs(frames[index][:, :-4] - frames[index - 1][:, n : n + 124]).mean() for n in range(5)])

    assert [pan(index) > 0 for index in range(timed - 20, timed + 1)] == [False] * 20 + [True]
    return timed, reports


def test_the_frame_that_a_press_is_timed_to_is_the_first_whose_pixels_turn(emulated):
    _, reports = time_a_press(emulated, 30)
    seconds = [report.seconds for report in reports if hasattr(report, "seconds")]
    assert seconds and all(each["generate"] >= 0.56 and each["decode"] >= 0.14 for each in seconds)


@pytest.mark.latency
def test_a_press_is_timed_to_the_middle_of_a_chunk_that_is_steered(tmp_path):
    """The router steers inside a chunk only if it has time to spare, so this needs an idle machine."""
    with contextlib.ExitStack() as stack:
        stack.callback((server := router(tmp_path)).kill)
        timed, _ = time_a_press(server.start(), 45)  # the first frame of chunk 3
    assert timed in (49, 53, 57)


def test_a_broken_slo_fails_the_run_and_emulation_is_labelled(emulated, tmp_path):
    slo = "errors = 0\naction_to_frame_p50_ms = 500"
    result, report = load_test(tmp_path, emulated.address, slo, "run", "steady", "--players", 1, "--seconds", 7)
    assert result.returncode == 1 and "action_to_frame_p50_ms is" in report["faults"][0] and not report["errors"]
    page = (tmp_path / "reports" / "steady.html").read_text()
    assert "EMULATED" in result.stdout and "EMULATED" in page and "<svg" in page
    with Client(emulated.address) as client:
        assert list(client.list_sessions()) == []

    families = text_string_to_metric_families(fetch(f"{emulated.admin}/metrics"))
    samples = {(s.name, s.labels.get("le")): s.value for family in families for s in family.samples}
    assert samples["worldloom_frames_total", None] >= report["figures"]["frames"]
    assert samples["worldloom_action_to_frame_seconds_count", None] >= report["figures"]["key_presses"]
    assert samples["worldloom_action_to_frame_seconds_bucket", "0.5"] == 0  # No chunk is that quick.
    assert samples["worldloom_first_frame_seconds_count", None] and samples["worldloom_slack_seconds_count", None]


@pytest.mark.soak
def test_chaos_moves_worlds_and_players_come_back(tmp_path):
    flags = "--slots", 4, "--revisions", "on"
    with contextlib.ExitStack() as stack:
        address = hollow_deployment(stack, tmp_path, "generate=0.02,decode=0.004", 3, *flags).address
        words = "run", "chaos", "--players", 4, "--seconds", 12, "--visit-seconds", 1, "--chaos-interval", 3
        _, report = load_test(tmp_path, address, "errors = 0", *words)
        with Client(address) as client:
            assert not any(worker.draining for worker in client.list_workers())
        assert not report["errors"] and report["events"]["returns"] and report["events"]["worlds"] > 4

        words = "run", "chaos", "--seconds", 6, "--chaos-interval", 1, "--chaos-command", "false"
        result, report = load_test(tmp_path, address, "errors = 0", *words)
        assert result.returncode == 1 and "the disturbance failed" in next(iter(report["errors"]))
        assert report["events"]["key changes"] and report["events"]["revisions"]


@pytest.mark.soak
def test_the_capacity_is_the_number_of_slots(tmp_path):
    with contextlib.ExitStack() as stack:
        address = hollow_deployment(stack, tmp_path, "250ms", 3, "--slots", 1, "--max-queue", 0).address
        result, _ = load_test(tmp_path, address, "errors = 0", "capacity", "--seconds", 5)
    assert "Capacity: 3 players, with EMULATED timing" in result.stdout and result.returncode == 0
