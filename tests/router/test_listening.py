"""What `serve` refuses before it loads a model."""

import socket

import pytest
import trustme
from click.testing import CliRunner

from worldloom.access.access import Access
from worldloom.access.options import AccessOptions
from worldloom.cli.main import main
from worldloom.contract.worker import Workers
from worldloom.router.api.server import check_listening, serving
from worldloom.router.options import ListenOptions, RouterOptions
from worldloom.world.errors import InputError


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]"])
def test_other_machines_are_let_in_only_with_keys_or_when_asked(host, monkeypatch):
    with pytest.raises(InputError, match="--allow-unauthenticated"):
        check_listening(ListenOptions(host), authenticated=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: socket.socket())  # tests stay on loopback
    check_listening(ListenOptions(host), authenticated=True)
    check_listening(ListenOptions(host, allow_unauthenticated=True), authenticated=False)


def test_the_default_is_loopback():
    check_listening(ListenOptions(port=0), authenticated=False)


def test_a_wrong_certificate_is_named(tmp_path):
    first, second = (trustme.CA().issue_cert("localhost") for _ in range(2))
    first.cert_chain_pems[0].write_to_path(cert := str(tmp_path / "cert.pem"))
    second.private_key_pem.write_to_path(key := str(tmp_path / "key.pem"))
    for flags, words in [
        (["--tls-cert", cert], "go together"),
        (["--tls-cert", cert, "--tls-key", key], "PEM certificate chain"),
        (["--tls-cert", cert, "--tls-key", str(tmp_path / "absent")], "absent"),
    ]:
        result = CliRunner().invoke(main, ["serve", "--port", "0", "--data", str(tmp_path / "data"), *flags])
        assert result.exit_code == 1 and words in result.output
    assert not (tmp_path / "data").exists()


async def test_a_port_in_use_is_named(site):
    workers, access = Workers(site.encoders, site.denoisers, site.decoders), Access.from_options(AccessOptions())
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        listen = ListenOptions(port=taken.getsockname()[1])
        with pytest.raises(InputError, match="already in use"):
            check_listening(listen, authenticated=False)
        with pytest.raises(InputError, match="--port"):  # if it was taken while the model loaded
            async with serving(listen, RouterOptions(), site.journal, access, workers):
                pass
