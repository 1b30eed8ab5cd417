"""Worker discovery through the Kubernetes API. While that is down, worlds play on with the workers last listed."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import aiohttp
import msgspec
from kubernetes.aio import client

from worldloom.contract.roster import Member, Roster
from worldloom.contract.worker import StageClient
from worldloom.hosting.kubernetes.api import CALL_SECONDS, FAILURES, api_client, cause_of
from worldloom.hosting.kubernetes.slices import pod_of, roster_of
from worldloom.hosting.triton.client import triton_worker
from worldloom.hosting.triton.tls import MutualTls
from worldloom.hosting.triton.tokens import stage_token
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
# A watch is started again after this long, which also bounds how long a dead connection goes unnoticed.
WATCH_SECONDS = 60
RETRY_SECONDS = 1.0


class KubernetesDirectory:
    """Watches EndpointSlices for workers, connects to them, and sets their pods' deletion costs."""

    def __init__(self, api: client.ApiClient, namespace: str, selector: str, tls: MutualTls | None) -> None:
        self._slices, self._pods = client.DiscoveryV1Api(api), client.CoreV1Api(api)
        self._namespace = namespace
        self._selector = selector
        self._tls = tls
        self._costs: dict[str, int] = {}
        self._may_rank = True

    def connect(self, member: Member) -> AbstractAsyncContextManager[StageClient]:
        return triton_worker(member.pool.stage, member.address, self._tls, member.name)

    async def rosters(self) -> AsyncIterator[Roster]:
        """Yield all workers, at once and after each change.

        Each watch starts from a fresh list, so one that has expired or was cut never has to be resumed.
        """
        has_listed, last_error = False, ""
        while True:
            try:
                async with self._list() as response:
                    listing = msgspec.json.decode(await response.read())
                slices = {part["metadata"]["name"]: part for part in listing["items"] or ()}
                has_listed, last_error = True, ""
                yield roster_of(slices.values())
                async with self._list(watch=True, resource_version=listing["metadata"]["resourceVersion"]) as response:
                    async for kind, part in _events(response):
                        slices[part["metadata"]["name"]] = part
                        if kind == "DELETED":
                            del slices[part["metadata"]["name"]]
                        yield roster_of(slices.values())
            except FAILURES as error:
                if not has_listed and getattr(error, "status", None) in (400, 401, 403):
                    raise InputError(f"EndpointSlices cannot be listed for --discover: {cause_of(error)}") from None
                if last_error != (last_error := cause_of(error)):
                    log.warning("the list of workers may be out of date: %s", last_error)
            await asyncio.sleep(RETRY_SECONDS)

    async def rank(self, costs: Mapping[str, int]) -> None:
        """Annotate the pods whose deletion cost has changed. Once permission is refused, it stops trying."""
        pods: Counter[str] = Counter()
        for worker, cost in costs.items():
            pods[pod_of(worker)] += cost
        self._costs = {pod: cost for pod, cost in self._costs.items() if pod in pods}
        for pod, cost in pods.items():
            if self._may_rank and self._costs.get(pod) != cost:
                try:
                    await self._annotate(pod, cost)
                except FAILURES as error:
                    self._may_rank = getattr(error, "status", None) != 403
                    log.warning("%s gets no deletion cost: %s", pod, cause_of(error))
                    return
                self._costs[pod] = cost

    async def _annotate(self, pod: str, cost: int) -> None:
        response = await self._pods.patch_namespaced_pod_without_preload_content(
            pod,
            self._namespace,
            {"metadata": {"annotations": {DELETION_COST: str(cost)}}},
            _content_type="application/merge-patch+json",
            _request_timeout=CALL_SECONDS,
        )
        async with response:
            if response.status != 404:  # A pod that has just gone needs no cost.
                await _check(response)

    @contextlib.asynccontextmanager
    async def _list(self, **query: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """List or watch the EndpointSlices. The reply stays plain JSON, since only a few fields are read."""
        seconds = WATCH_SECONDS if query.get("watch") else int(CALL_SECONDS)
        response = await self._slices.list_namespaced_endpoint_slice_without_preload_content(
            self._namespace,
            label_selector=self._selector,
            timeout_seconds=seconds,
            _request_timeout=seconds + CALL_SECONDS,
            **query,
        )
        async with response:
            await _check(response)
            yield response


@contextlib.asynccontextmanager
async def kubernetes_directory(
    namespace: str | None, selector: str, tls: MutualTls | None
) -> AsyncIterator[KubernetesDirectory]:
    stage_token()  # A malformed token is refused now, and not when the first worker appears.
    async with api_client(namespace) as (api, own_namespace):
        yield KubernetesDirectory(api, own_namespace, selector, tls)


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[str, dict[str, Any]]]:
    rest = b""
    async for data in response.content.iter_any():  # aiohttp refuses lines as long as a large pool's slice
        *lines, rest = (rest + data).split(b"\n")
        for event in map(msgspec.json.decode, lines):
            if event["type"] == "ERROR":
                raise client.ApiException(status=event["object"].get("code"), reason=event["object"].get("message"))
            yield event["type"], event["object"]


async def _check(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        status = await response.json() if response.content_type == "application/json" else {}
        raise client.ApiException(status=response.status, reason=status.get("message") or response.reason)
