"""A Job of the chart runs this to make passwords inside the cluster, so that no rendered manifest holds one."""

import asyncio
import base64
import secrets
import uuid
from collections.abc import Sequence

import click
from kubernetes.aio import client

from worldloom.hosting.kubernetes.api import CALL_SECONDS, FAILURES, api_client, cause_of


async def ensure_secret(api: client.CoreV1Api, namespace: str, name: str, keys: Sequence[str]) -> bool:
    """Make a Secret with a random value for each key, and say whether it is new. One that exists is left alone."""
    try:
        found = await api.read_namespaced_secret(name, namespace, _request_timeout=CALL_SECONDS)
    except client.ApiException as error:
        if error.status != 404:
            raise
    else:
        if lacking := [key for key in keys if not (found.data or {}).get(key)]:
            raise click.ClickException(f"the Secret {name} exists, but has no {', '.join(lacking)}")
        return False
    # The Secret has no labels, because Argo CD would take it for a part of the release that the chart has dropped.
    data = {key: base64.b64encode(secrets.token_hex(16).encode()).decode() for key in keys}
    # A Role can limit a server-side apply to one name, which it cannot do for a plain create. With a manager of its
    # own, this conflicts with a Job that got there first, and does not replace that one's values.
    await api.patch_namespaced_secret(
        name,
        namespace,
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data},
        field_manager=f"worldloom-{uuid.uuid4().hex}",
        _content_type="application/apply-patch+yaml",
        _request_timeout=CALL_SECONDS,
    )
    return True


@click.command()
@click.option("--namespace", help="[default: the pod's own]")
@click.argument("wanted", nargs=-1, metavar="SECRET=KEY,...")
def main(namespace: str | None, wanted: tuple[str, ...]) -> None:
    """Make those of these Secrets that do not exist."""

    async def ensure_all() -> None:
        async with api_client(namespace) as (api, own_namespace):
            for name, _, keys in (each.partition("=") for each in wanted):
                is_new = await ensure_secret(client.CoreV1Api(api), own_namespace, name, keys.split(","))
                click.echo(f"the Secret {name} {'is new' if is_new else 'is kept'}")

    try:
        asyncio.run(ensure_all())
    except FAILURES as error:
        raise click.ClickException(f"the Secrets could not be made: {cause_of(error)}") from None


if __name__ == "__main__":
    main()
