"""Runs one scenario, with Locust as a library."""

import contextlib
import itertools
import signal
import time
from collections.abc import Callable, Iterator

import gevent
from locust.env import Environment

from worldloom.client.errors import ApiError, NotFoundError
from worldloom_loadtest.chaos import disturbing
from worldloom_loadtest.player import Player
from worldloom_loadtest.results import Results
from worldloom_loadtest.scenarios import Scenario
from worldloom_loadtest.target import Target

LAG_PROBE_SECONDS = 0.02
PROGRESS_SECONDS = 10


def run_scenario(target: Target, scenario: Scenario, players: int, title: str, log: Callable[[str], None]) -> Results:
    """Play the scenario and return its results. Ctrl-C ends it early, with the results so far."""
    model = target.call("ListModels").models[0]
    results = Results(f"{title}, {players} players on {model.name}", model.emulation)
    Player.target, Player.results, Player.visit_seconds = target, results, scenario.visit_seconds
    Player.seeds = itertools.count()
    environment = Environment(user_classes=[Player])
    environment.events.user_error.add_listener(lambda exception, **_: results.errors.update([repr(exception)]))
    runner, cpu_seconds, player_count = environment.create_local_runner(), time.process_time(), 0
    lag_probe = gevent.spawn(_measure_lag, results)
    chaos = disturbing(target, results, scenario.chaos_command, scenario.chaos_interval)
    try:
        with _deferring_interrupts(results), chaos if scenario.disturbed else contextlib.nullcontext():
            for tick in itertools.count(1):
                if results.now >= scenario.seconds or results.interrupted:
                    break
                if player_count != (player_count := scenario.player_count(players, results.now / scenario.seconds)):
                    runner.start(player_count, scenario.arrivals_per_second)
                time.sleep(1)
                results.players.append((results.now, runner.user_count))
                if tick % PROGRESS_SECONDS == 0:
                    log(f"{results.now:.0f} s: {runner.user_count} players, {results.errors.total()} errors")
    finally:
        results.cpu_share = (time.process_time() - cpu_seconds) / results.now
        lag_probe.kill()
        runner.quit()
        _delete_worlds(target, log)
    return results


@contextlib.contextmanager
def _deferring_interrupts(results: Results) -> Iterator[None]:
    """Turn SIGINT and SIGTERM into a flag on the results.

    KeyboardInterrupt would be raised in whichever player happened to be running, and the report would be lost.
    """

    def note(*_: object) -> None:
        results.interrupted = True

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, note))
        yield


def _measure_lag(results: Results) -> None:
    """Record how much a short sleep overruns. Whatever delays this greenlet delays every player too."""
    while True:
        asleep = results.now
        time.sleep(LAG_PROBE_SECONDS)
        results.lag.append((asleep, 1000 * (results.now - asleep - LAG_PROBE_SECONDS)))


def _delete_worlds(target: Target, log: Callable[[str], None]) -> None:
    try:
        for world in sorted(Player.worlds):
            with contextlib.suppress(NotFoundError):
                target.call("DeleteSession", name=world)
            Player.worlds.remove(world)
    except ApiError as error:
        log(f"{len(Player.worlds)} worlds, labelled made-by=worldloom-loadtest, are left on the server: {error}")
