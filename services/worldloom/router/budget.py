"""The one rule by which callers share whatever a router has too little of.

A caller may hold half of what the others leave, so there is room for the next one to come, and nothing has to be taken
away from anybody. The rule applies between tenants, and again among the kinds of call or the sessions of one tenant.
"""

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from worldloom.router.errors import Reason, RpcError

Owner = tuple[str, ...]  # a tenant, and perhaps a group within it
MAX_WAITING = 1000  # for one owner


def fair_share(capacity: int, held_by_others: int, contested: bool = True) -> int:
    """The most that one caller may hold. Unless the budget is `contested`, nobody else can come, so all is shared."""
    left = max(0, capacity - held_by_others)
    return -(-left // 2) if contested else left


@dataclass(eq=False)
class Hold:
    """One caller's part of a budget, granted or still awaited."""

    budget: "Budget"
    owner: Owner
    amount: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)

    def shrink(self, amount: int) -> None:
        """Give back all but this much. With 0, the hold is over."""
        self.budget.give_back(self, self.amount - min(amount, self.amount))


class Budget:
    """An amount of bytes or places. An owner that holds nothing may take whatever is free, so any one call can run."""

    def __init__(self, capacity: int, what: str, several_tenants: Callable[[], bool]) -> None:
        self.capacity = capacity
        self._what = what
        self._several_tenants = several_tenants
        self._held: Counter[Owner] = Counter()  # by every prefix of each owner, down to the empty one
        self._waiting: list[Hold] = []
        self._last_served: dict[str, int] = {}  # by tenant
        self._grants = itertools.count(1)

    def take(self, owner: Owner, amount: int = 1) -> Hold:
        """Take an amount now, or refuse. The caller shrinks it to 0 when it is done."""
        hold = self._ask(owner, amount)
        if not hold.granted.is_set():
            hold.shrink(0)
            raise self._refusal()
        return hold

    @asynccontextmanager
    async def hold(self, owner: Owner, amount: int = 1, timeout: float | None = None) -> AsyncIterator[Hold]:
        """Hold an amount for the block. The caller waits for its turn, and is refused after `timeout` seconds."""
        hold = self._ask(owner, amount)
        try:
            try:
                async with asyncio.timeout(timeout):
                    await hold.granted.wait()
            except TimeoutError:
                raise self._refusal() from None
            yield hold
        finally:
            hold.shrink(0)

    def give_back(self, hold: Hold, amount: int) -> None:
        hold.amount -= amount
        if hold.granted.is_set():
            self._count(hold.owner, -amount)
        elif hold in self._waiting and not hold.amount:
            self._waiting.remove(hold)
        self._grant()

    def _ask(self, owner: Owner, amount: int) -> Hold:
        if sum(hold.owner == owner for hold in self._waiting) >= MAX_WAITING:
            raise self._refusal()
        self._waiting.append(hold := Hold(self, owner, min(amount, self.capacity)))
        self._grant()
        return hold

    def _grant(self) -> None:
        """Tenants take turns. The next keeps its turn until enough is free, so small calls starve no large one."""
        while self._waiting:
            firsts = {hold.owner: hold for hold in reversed(self._waiting)}
            due = [hold for hold in self._waiting if firsts[hold.owner] is hold and self._within_share(hold)]
            hold = min(due, key=lambda hold: self._last_served.get(hold.owner[0], 0), default=None)
            if hold is None or self._held[()] + hold.amount > self.capacity:
                return
            self._waiting.remove(hold)
            self._count(hold.owner, hold.amount)
            self._last_served[hold.owner[0]] = next(self._grants)
            hold.granted.set()

    def _within_share(self, hold: Hold) -> bool:
        share = self.capacity
        for depth in range(1, len(hold.owner) + 1):
            held = self._held[hold.owner[:depth]]
            others = self._held[hold.owner[: depth - 1]] - held
            share = fair_share(share, others, depth > 1 or self._several_tenants())
            if held and held + hold.amount > share:
                return False
        return True

    def _count(self, owner: Owner, amount: int) -> None:
        self._held.update({owner[:depth]: amount for depth in range(len(owner) + 1)})
        self._held = +self._held  # without the owners that hold nothing

    def _refusal(self) -> RpcError:
        return RpcError(Reason.FLEET_FULL, f"this server is at its limit of {self._what} for this caller; try again")
