"""Turns the JSON of EndpointSlices into a roster. A slice carries its Service's labels, which describe the pool."""

import logging
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from worldloom.contract.roster import Member, Pool, Roster, StageName

log = logging.getLogger(__name__)

PORT_NAME = "grpc"
Count = Annotated[int, msgspec.Meta(ge=0)]


class Labels(msgspec.Struct, rename=lambda name: f"worldloom/{name.replace('_', '-')}"):
    """The labels of a worker Service. All but the last have the names and meanings of the fields of `Pool`."""

    stage: StageName
    name: str = msgspec.field(name="kubernetes.io/service-name")
    weights: str = ""
    default_weights: bool = False
    slots: Annotated[int, msgspec.Meta(ge=1)] | None = None
    spare_slots: Count = 0
    min_workers: Count = 1
    max_workers: Count | None = None
    priority: Count = 0
    colocated: bool = False  # Its pods are another pool's, so its workers are named STAGE@POD.


def pod_of(worker: str) -> str:
    return worker.rpartition("@")[2]


def roster_of(slices: Iterable[Mapping[str, Any]]) -> Roster:
    """List the pools and their pods.

    Pods that are not ready are listed too, because a router's own probe finds a new one sooner than the kubelet's.
    """
    pools: dict[str, Pool] = {}
    members: dict[str, Member] = {}
    # IPv4 sorts first, and wins. A dual-stack Service lists each pod twice, and a pod that is changing slices can be in
    # both.
    for part in sorted(slices, key=lambda part: (part.get("addressType", ""), part["metadata"]["name"])):
        try:
            labels = msgspec.convert(part["metadata"].get("labels") or {}, Labels, strict=False)
        except msgspec.ValidationError as error:
            log.warning("the EndpointSlice %s is passed over for its labels: %s", part["metadata"]["name"], error)
            continue
        fields = msgspec.structs.asdict(labels)
        prefix = f"{labels.stage}@" if fields.pop("colocated") else ""
        pool = pools.setdefault(labels.name, Pool(**fields))
        port = next((port.get("port") for port in part.get("ports") or () if port.get("name") == PORT_NAME), None)
        for endpoint in (part.get("endpoints") or ()) if port else ():
            host = endpoint["addresses"][0]
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            name = prefix + ((endpoint.get("targetRef") or {}).get("name") or address)
            leaving = bool((endpoint.get("conditions") or {}).get("terminating"))
            known = members.get(name, Member(name, address, pool))
            members[name] = Member(name, known.address, known.pool, leaving or known.leaving)
    return Roster(tuple(pools.values()), tuple(members.values()))
