import asyncio
import gc

from worldloom.router.waiting import finish


async def test_work_that_fails_after_its_caller_has_gone_logs_nothing(caplog):
    may_end, ended = asyncio.Event(), []

    async def work():
        await may_end.wait()
        ended.append(True)
        raise ValueError("a damaged file")

    caller = asyncio.create_task(finish(work()))
    await asyncio.sleep(0)
    caller.cancel()
    await asyncio.sleep(0.01)
    assert not caller.done()
    may_end.set()
    await asyncio.wait([caller])
    assert caller.cancelled() and ended
    del caller
    await asyncio.sleep(0)
    gc.collect()
    assert not caplog.records
