"""The rule by which callers share a budget."""

import asyncio
import contextlib
import random

import pytest

from worldloom.router.budget import Budget
from worldloom.router.errors import RpcError


def budget(capacity, several_tenants=True):
    return Budget(capacity, "places", lambda: several_tenants)


def take_all(places, *owner):
    holds = []
    with contextlib.suppress(RpcError):
        while True:
            holds.append(places.take(owner))
    return holds


def test_each_caller_gets_half_of_what_the_others_leave():
    places = budget(16)
    assert [len(take_all(places, tenant)) for tenant in "abcdef"] == [8, 4, 2, 1, 1, 0]


def test_a_group_leaves_room_for_the_rest_of_its_tenant():
    places = budget(16)
    assert [len(take_all(places, *owner)) for owner in (("a", "x"), ("a", "y"), ("a",), ("b",))] == [4, 2, 2, 4]


def test_the_only_tenant_may_have_everything():
    places = budget(8, several_tenants=False)
    assert [len(take_all(places, *owner)) for owner in (("a", "x"), ("a",))] == [4, 4]


async def test_tenants_take_turns_and_a_large_call_is_not_starved():
    places, order = budget(4), []

    async def call(tenant, amount):
        async with places.hold((tenant,), amount):
            order.append(tenant)
            await asyncio.sleep(0)

    await asyncio.gather(*(call("a", 1) for _ in range(6)), call("b", 4), *(call("c", 3) for _ in range(2)))
    assert order.index("b") <= 3 and order.index("c") <= 4


async def test_a_wait_has_an_end_and_leaves_nothing_behind():
    places = budget(1)
    hold = places.take(("a",))
    with pytest.raises(RpcError, match="limit of places"):
        async with places.hold(("b",), timeout=0.01):
            pass
    hold.shrink(0)
    assert len(take_all(places, "c")) == 1


@pytest.mark.parametrize("seed", range(10))
async def test_any_mix_of_calls_stays_within_the_budget_and_ends(seed):
    rng, places, held = random.Random(seed), budget(20), []

    async def call(owner, amount):
        async with places.hold(owner, amount) as hold:
            held.append(hold)
            try:
                for _ in range(rng.randrange(5)):
                    assert sum(each.amount for each in held) <= 20
                    await asyncio.sleep(0)
                    hold.shrink(rng.randrange(1, 30))
            finally:
                held.remove(hold)

    owners = [(tenant, *group) for tenant in "abc" for group in ((), ("x",), ("y",), ("y", "z"))]
    calls = [asyncio.create_task(call(rng.choice(owners), rng.randrange(1, 25))) for _ in range(200)]
    for task in rng.sample(calls, 40):
        await asyncio.sleep(0)
        task.cancel()
    assert not [error for error in await asyncio.gather(*calls, return_exceptions=True) if isinstance(error, Exception)]
    assert places.take(("d",), 20)
