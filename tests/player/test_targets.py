"""The page's latency targets, for `make latency` on an idle machine. Each prints its figures."""

import random

import numpy as np
import pytest

from tests.player.looking import drag, record, settles, take, take_mouse, turns
from tests.player.pages import Player

pytestmark = pytest.mark.latency

TARGET_MS = 50
TRIALS = 10  # for each device


@pytest.mark.parametrize("flags", [(), ("--timing-profile", "700ms")], ids=["pocket", "700ms"])
def test_the_picture_moves_within_50_ms(tmp_path, open_page, flags):
    """From the browser's stamp on the input to the end of the first animation frame whose pixels have slid."""
    rng, delays, returns = random.Random(0), {"key": [], "mouse": []}, {"key": [], "mouse": []}
    player = Player(tmp_path, "--data", tmp_path / "data", "--seed", 1, *flags).start()
    try:
        record(page := open_page(player.url).start("meadow"))
        take_mouse(page)
        for trial in range(2 * TRIALS):
            device, direction = ("key", "mouse")[trial % 2], (-1, 1)[trial // 2 % 2]
            page.wait_for_timeout(rng.uniform(0, 1000))
            take(page)
            page.evaluate("inputs.length = 0")
            if device == "key":
                page.keyboard.press("ArrowRight" if direction > 0 else "ArrowLeft", delay=rng.uniform(50, 900))
            else:
                drag(page, direction * rng.uniform(12, 40), steps=20)
            settles(page)
            times, pictures = take(page)
            way, began = direction * turns(pictures), page.evaluate("inputs[0]")
            rested = way[np.searchsorted(times, began) - 1]
            delays[device].append(times[(times > began) & (way > rested)][0] - began)
            returns[device].append((np.maximum.accumulate(way) - way).max())
        page.keyboard.press("i")
        print(f"\naction to frame {page.inner_text('#latency')}, buffer {page.inner_text('#buffer')}")
    finally:
        player.stop()
    for device, times in delays.items():
        figures = f"p50 {np.median(times):.0f} ms, most {max(times):.0f} ms; went back {max(returns[device]):.1f}°"
        print(f"{device}: {figures}")
    assert max(*delays["key"], *delays["mouse"]) <= TARGET_MS
