"""PostgreSQL's primary and standby change places behind one address, as they do behind a Kubernetes Service."""

import asyncio
import contextlib
import signal

import pytest

from tests.end_to_end.proxy import Proxy
from tests.router.harness import Site, eventually
from tests.stores import Postgres
from worldloom import v1
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions
from worldloom.telemetry.admin import Admin


@pytest.fixture
def servers():
    with contextlib.ExitStack() as stack:
        stack.callback((primary := Postgres().start()).crash)
        stack.callback((standby := Postgres(primary).start()).crash)
        yield primary, standby


def restart_as_standby(server):
    server.stop(signal.SIGINT)  # which sends the standby all of the log
    (server.data / "standby.signal").touch()
    server.start()


def make_read_only(server):
    """It keeps its connections."""
    server.run("ALTER SYSTEM SET default_transaction_read_only = on")
    server.run("SELECT pg_reload_conf()")


@pytest.mark.parametrize("demote", [restart_as_standby, make_read_only])
async def test_play_goes_on_and_journal_up_means_writable(servers, tmp_path, demote):
    primary, standby = servers
    primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.run("SELECT pg_reload_conf()")

    async def journal_up():
        return next(gauge for gauge in await admin.gauges() if gauge.name == "worldloom_journal_up").samples[0].value

    async def journal_down():
        return not await journal_up()

    async with contextlib.AsyncExitStack() as stack:
        service = await stack.enter_async_context(Proxy(f"127.0.0.1:{primary.port}"))
        journal = await Journal.open(JournalOptions(tmp_path, f"postgresql://test@{service.address}/postgres"))
        stack.push_async_callback(journal.close)
        api = await Site(journal, stack).router(admin=(admin := Admin()))
        expected = await api.undisturbed(6)
        await (stream := api.play(await api.create())).send_steps(range(3)).until_chunk(2)
        assert await journal_up()

        await asyncio.to_thread(demote, primary)
        await eventually(journal_down)
        await stream.send_steps(range(3, 6)).until_state(v1.SESSION_STATE_RECOVERING)
        # The address still leads to the old primary, so the router has had time to connect to it again.
        await asyncio.to_thread(standby.run, "SELECT pg_promote()")
        service.target = f"127.0.0.1:{standby.port}"
        await stream.finish()
        assert stream.frames == expected and await journal_up()
