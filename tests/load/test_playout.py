"""The load test's arithmetic."""

import random

import pytest

from worldloom.contract.timing import PROFILES, Timing, parse_timing
from worldloom.world.errors import InputError
from worldloom_loadtest.capacity import find_capacity
from worldloom_loadtest.playout import Playout
from worldloom_loadtest.report import faults, write_report
from worldloom_loadtest.results import Results
from worldloom_loadtest.slo import Slo, read_slo

FPS = 16


def test_a_press_is_timed_to_the_showing_of_its_frame_and_not_to_its_arrival():
    playout = Playout(FPS, buffer=0.05)
    playout.frame(0, 0, now=10)
    playout.press(1, now=10.01), playout.press(2, now=10.02), playout.press(3, now=10.03)
    assert playout.frame(1 / FPS, 0, now=10.04) == (0, [])
    assert playout.frame(2 / FPS, 2, now=10.04) == (0, pytest.approx([0.165, 0.155]))


@pytest.mark.parametrize("seed", range(20))
def test_every_tick_without_a_frame_is_late(seed):
    rng, playout, stalled, late = random.Random(seed), Playout(FPS, buffer=0), 0, 0
    for frame in range(500):
        stalled += rng.randrange(40) if frame and rng.random() < 0.02 else 0
        late += playout.frame(frame / FPS, 0, now=(frame + stalled) / FPS).late_frames
    assert late == stalled


def test_skipped_frames_and_a_stall_that_never_ends_count():
    playout = Playout(FPS, buffer=0)
    playout.frame(0, 0, now=0)
    assert playout.frame(1, 0, now=1).late_frames == 15
    playout.press(1, now=1.03)
    assert playout.close(now=1.05) == (0, [])
    assert playout.close(now=3.0625) == (32, pytest.approx([2.0325]))


def test_the_delay_that_a_hiccup_of_the_network_left_is_taken_back():
    playout = Playout(FPS, buffer=0.03)
    for frame in range(20 * FPS):
        playout.frame(frame / FPS, 0, now=max(frame / FPS, 2 if frame >= FPS else 0))
    playout.press(1, now=20)
    assert playout.frame(20, 1, now=20).latencies == pytest.approx([0.07])


@pytest.mark.parametrize("first", [1, 5, 99])
def test_the_search_finds_any_capacity(first):
    for capacity in range(45):
        tried = []
        assert find_capacity(lambda n: tried.append(n) or n <= capacity, first, 40) == min(capacity, 40)  # noqa: B023
        assert len(tried) == len(set(tried)) <= 11


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_slo_file_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "slo.toml").write_bytes(
        "# für uns\r\nerrors = 0\r\nlate_frames_percent = 0.5\r\n".encode(encoding)
    )
    assert read_slo(path).limits == {"late_frames_percent": 0.5, "errors": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no limit"),
        ("error = 0", "`error`"),
        ("errors = -1", ">= 0"),
        ("errors = nan", ">= 0"),
        ("errors: 0", "line 1"),
    ],
)
def test_a_wrong_slo_file_is_named(tmp_path, text, cause):
    (path := tmp_path / "slo.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_slo(path)


def test_a_run_proves_nothing_without_samples_or_with_a_slow_generator(tmp_path):
    assert faults(Results(), Slo(late_frames_percent=1)) == ["late_frames_percent has no samples"]
    assert faults(Results(lag=[(0, 1)]), Slo(errors=0)) == []
    for results in (Results(lag=[(0, 100)]), Results(cpu_share=0.95)):
        assert "generator" in faults(results, Slo(errors=0))[0]
    results.errors["<script>"] += 1
    write_report(results, Slo(errors=0), page := tmp_path / "report.html")
    assert "errors is 1, over 0" in page.read_text() and "<script>" not in page.read_text()


def test_timing_profiles():
    assert parse_timing(" decode = 0.2, generate=1") == Timing(generate=1, decode=0.2)
    assert all(parse_timing(str(timing)) == timing == parse_timing(name) for name, timing in PROFILES.items())
    for text in ("b300", "generate", "generate=nan", "generate=-1", "decode=1,decode=2", "encode=1", "decode=0,5"):
        with pytest.raises(InputError, match="--timing-profile"):
            parse_timing(text)
