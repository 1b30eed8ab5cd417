"""The connection to the Kubernetes API server, and the ways in which a call to it fails."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import msgspec
from kubernetes.aio import client, config

from worldloom.world.errors import InputError

OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
CALL_SECONDS = 10.0
FAILURES = (client.ApiException, aiohttp.ClientError, TimeoutError, OSError, msgspec.DecodeError)


@contextlib.asynccontextmanager
async def api_client(namespace: str | None) -> AsyncIterator[tuple[client.ApiClient, str]]:
    """Yield a client and the namespace to use, which is the one given or else the pod's own."""
    settings = client.Configuration()
    try:
        if os.environ.get("KUBERNETES_SERVICE_HOST") and not os.environ.get("KUBECONFIG"):
            config.load_incluster_config(settings)
            namespace = namespace or OWN_NAMESPACE.read_text().strip()
        else:
            await config.load_kube_config(os.environ.get("KUBECONFIG"), client_configuration=settings)
    except (config.ConfigException, OSError) as error:
        raise InputError(f"reaching Kubernetes needs a pod's service account or a kubeconfig: {error}") from None
    async with client.ApiClient(settings) as api:
        yield api, namespace or "default"


def cause_of(error: Exception) -> str:
    return f"{error.status}, {error.reason}" if isinstance(error, client.ApiException) else str(error) or repr(error)
