"""Posts every session event to the operator's address, at least once, signed as Standard Webhooks specifies."""

import asyncio
import base64
import binascii
import hashlib
import hmac
import logging
import secrets
import time
from collections import defaultdict
from typing import NamedTuple

import aiohttp
from google.protobuf.json_format import MessageToJson
from yarl import URL

from worldloom.journal.errors import JournalError
from worldloom.journal.event_log import Interest, StoredEvent
from worldloom.journal.journal import Journal
from worldloom.router import limits, metrics
from worldloom.router.events.messages import event_message
from worldloom.router.options import WebhookOptions
from worldloom.router.waiting import cancel
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

SECRET_PREFIX, MIN_SECRET_BYTES = "whsec_", 24
POLL_SECONDS, LEAD_SECONDS = 0.2, 10.0
TIMEOUT_SECONDS, FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 10.0, 0.5, 60.0
AT_ONCE = 16


class WebhookTarget(NamedTuple):
    url: URL
    keys: list[bytes]  # Each signs, so that a secret can be replaced without a gap.


def webhook_target(options: WebhookOptions) -> WebhookTarget | None:
    if options.webhook_url is None:
        return None
    url, given = limits.http_url("--webhook-url", options.webhook_url), (options.webhook_secret or "").split()
    try:
        keys = [base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True) for secret in given]
    except (binascii.Error, ValueError):
        keys = []
    if min(map(len, keys), default=0) < MIN_SECRET_BYTES:
        raise InputError(
            f"--webhook-url needs WORLDLOOM_WEBHOOK_SECRET, of {MIN_SECRET_BYTES} bytes or more in base64; "
            f"`echo {SECRET_PREFIX}$(openssl rand -base64 32)` makes one"
        )
    return WebhookTarget(url, keys)


class Webhooks:
    """Owns the sending of webhooks while it is this router's turn. One session's events are sent in order."""

    def __init__(self, options: WebhookOptions, journal: Journal) -> None:
        self._target, self._events, self._deliveries = webhook_target(options), journal.events, journal.deliveries
        self._name = secrets.token_hex(8)
        self._sending: dict[str, asyncio.Task[None]] = {}  # by tenant, so that none holds up another
        self._places = asyncio.Semaphore(AT_ONCE)

    async def start(self) -> None:
        """The first router that ever sends starts from the present, which must come before its first call."""
        if self._target:
            await self._deliveries.lead(self._name, LEAD_SECONDS)

    async def run(self) -> None:
        if not self._target:
            return
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS), trust_env=True) as self._http:
            while True:
                try:
                    await self._lead()
                except JournalError as error:
                    log.warning("webhooks are put off: %s", error)
                except Exception:
                    log.exception("sending webhooks failed")
                finally:
                    await cancel(*self._sending.values())
                    self._sending.clear()
                    metrics.WEBHOOK_BACKLOG.set(0)
                await asyncio.sleep(LEAD_SECONDS / 10)

    async def _lead(self) -> None:
        while await self._deliveries.lead(self._name, LEAD_SECONDS):
            renewal = time.monotonic() + LEAD_SECONDS / 3
            while time.monotonic() < renewal:
                for tenant in [tenant for tenant, task in self._sending.items() if task.done()]:
                    self._sending.pop(tenant).result()
                owed = await self._deliveries.owed()
                metrics.WEBHOOK_BACKLOG.set(sum(last - sent for sent, last in owed.values()))
                for tenant in owed.keys() - self._sending.keys():
                    self._sending[tenant] = asyncio.create_task(self._send_owed(tenant, owed[tenant][0]))
                await asyncio.sleep(POLL_SECONDS)

    async def _send_owed(self, tenant: str, after: int) -> None:
        """The events are read again for each try, so that none is sent with words or labels that have been erased."""
        sent, pause = set[int](), FIRST_PAUSE_SECONDS
        while (stretch := await self._events.read(Interest(tenant), after)).last > after:
            by_world = defaultdict[str, list[StoredEvent]](list)
            for event in stretch.events:
                by_world[event.world] += [] if event.number in sent else [event]
            if all(await asyncio.gather(*(self._send_in_order(events, sent) for events in by_world.values()))):
                await self._deliveries.advance(tenant, after := stretch.last)
                sent, pause = set(), FIRST_PAUSE_SECONDS
            else:
                await asyncio.sleep(pause)
                pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _send_in_order(self, events: list[StoredEvent], sent: set[int]) -> bool:
        for event in events:
            async with self._places:
                failure = await self._post(event)
            metrics.WEBHOOKS.labels("failed" if failure else "sent").inc()
            if failure:
                log.warning("the webhook for event %d of tenant %s failed: %s", event.number, event.tenant, failure)
                return False
            sent.add(event.number)
        return True

    async def _post(self, event: StoredEvent) -> str:
        """Give why the event was not taken, or "" if it was."""
        assert self._target
        message = event_message(event)
        body = MessageToJson(
            message, preserving_proto_field_name=True, indent=None, always_print_fields_with_no_presence=True
        ).encode()
        name = "evt_" + hashlib.sha256(f"{event.tenant} {event.number} {event.time}".encode()).hexdigest()[:32]
        now = str(int(time.time()))
        digests = (hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256") for key in self._target.keys)
        headers = {"webhook-id": name, "webhook-timestamp": now, "Content-Type": "application/json"}
        headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
        try:
            async with self._http.post(self._target.url, data=body, headers=headers, allow_redirects=False) as response:
                return "" if 200 <= response.status < 300 else f"HTTP status {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__  # Its text may quote the address, which can hold a secret.
