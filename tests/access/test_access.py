import json
import random
import time

import jwt
import pytest
from click.testing import CliRunner

from worldloom.access.access import Access
from worldloom.access.caller import Right
from worldloom.access.errors import Forbidden, Unauthenticated
from worldloom.access.options import AccessOptions
from worldloom.access.quota import InputMeter, Quota
from worldloom.cli.main import main
from worldloom.world.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "clés" / "keys.json"


@pytest.fixture
def keys(path):
    def run(*words, fails=False):
        result = CliRunner().invoke(main, ["keys", *words], env={"WORLDLOOM_KEYS_FILE": str(path)})
        assert (result.exit_code != 0) == fails and "Traceback" not in result.output, result.output
        assert result.exception is None or isinstance(result.exception, SystemExit)
        return result.output.strip()

    return run


def router(path, secret=None):
    return Access.from_options(AccessOptions(str(path), secret and str(secret)))


def rights(caller, session):
    def allowed(right):
        try:
            caller.require(right, session)
        except Forbidden:
            return False
        return True

    return [right.name for right in Right if allowed(right)]


def test_a_key_names_its_tenant_and_is_stored_only_as_a_hash(keys, path):
    key, operator_key = keys("create", "acme", "--note", "backend"), keys("create", "ops", "--operator")
    caller, operator = router(path).authenticate(key), router(path).authenticate(operator_key)
    assert (caller.visible_tenant, rights(caller, "s")) == ("acme", ["WATCH", "PLAY", "MANAGE"])
    assert (operator.visible_tenant, rights(operator, None)) == (None, ["WATCH", "PLAY", "MANAGE", "OPERATE"])
    assert key[-64:] not in path.read_text() + keys("list") and "acme\ttenant\tbackend" in keys("list")
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    stored = json.loads(path.read_text())["keys"][0]["sha256"]
    for wrong in (None, "", key[:-1], key + "0", stored, "a.b.c", "é.\ud800.", "\ud800"):
        with pytest.raises(Unauthenticated):
            router(path).authenticate(wrong)


@pytest.mark.parametrize(("scope", "expected"), [("watch", ["WATCH"]), ("play", ["WATCH", "PLAY"])])
def test_a_token_works_on_any_router_for_one_session(keys, path, scope, expected):
    key = keys("create", "ops", "--operator")
    issuer = router(path)
    token, expiry = issuer.issue(issuer.authenticate(key), "s1", scope, 600, tenant="acme")
    holder = router(path).authenticate(token)
    assert (holder.visible_tenant, rights(holder, "s1")) == ("acme", expected)
    assert rights(holder, "s2") == rights(holder, None) == []
    assert 300 < expiry - time.time() <= 601
    with pytest.raises(Forbidden):
        issuer.issue(holder, "s1", scope, 600)


def test_a_token_is_refused_once_expired_or_changed(keys, path):
    key = keys("create", "acme")
    access = router(path)
    caller = access.authenticate(key)
    token, _ = access.issue(caller, "s", "watch")
    claims = jwt.decode(token, options={"verify_signature": False})
    secret = path.with_name("keys.json.secret").read_text().strip()
    assert access.authenticate(jwt.encode(claims, secret)).session == "s"
    for wrong, cause in [
        (jwt.encode(claims | {"exp": int(time.time()) - 1}, secret), "expired"),
        (jwt.encode({name: claims[name] for name in claims.keys() - {"exp"}}, secret), "not valid"),
        (jwt.encode(claims | {"scope": "operate"}, secret), "not valid"),
        (jwt.encode(claims, "another installation's token secret"), "not valid"),
        (jwt.encode(claims, None, "none"), "not valid"),
    ]:
        with pytest.raises(Unauthenticated, match=cause):
            access.authenticate(wrong)
    for ttl in (-1, 86401, float("nan")):
        with pytest.raises(InputError, match="ttl"):
            access.issue(caller, "s", "play", ttl)
    with pytest.raises(Forbidden):
        access.issue(caller, "s", "play", tenant="rival")


def test_changes_take_effect_without_a_restart(keys, path):
    old = keys("create", "acme")
    access = router(path)
    token, _ = access.issue(access.authenticate(old), "s", "play")
    new = keys("create", "acme")
    keys("revoke", access.authenticate(old).key_id)
    for revoked in (old, token):
        with pytest.raises(Unauthenticated):
            access.authenticate(revoked)
    for accident in (lambda: path.write_text("{"), path.unlink):
        accident()
        assert access.authenticate(new).tenant == "acme"
        with pytest.raises(Unauthenticated):
            access.authenticate(None)


def test_the_token_secret_can_be_replaced_in_steps(keys, path, tmp_path):
    key, secret = keys("create", "acme"), tmp_path / "secret"
    secret.write_text("a" * 32)
    access = router(path, secret)
    old, _ = access.issue(access.authenticate(key), "s", "play")
    secret.write_text(f"{'b' * 32}\r\n{'a' * 32}\r\n", encoding="utf-16")
    new, _ = access.issue(access.authenticate(key), "s", "play")
    assert access.authenticate(old) == access.authenticate(new)
    secret.write_text("b" * 32 + "\n", encoding="utf-8-sig")
    assert access.authenticate(new).session == "s"
    with pytest.raises(Unauthenticated):
        access.authenticate(old)
    secret.write_text("short")
    with pytest.raises(InputError, match="32 characters"):
        router(path, secret)


def test_without_keys_everybody_is_the_operator_but_a_token_still_limits():
    access = Access.from_options(AccessOptions())
    caller = access.authenticate(None)
    assert not access.enabled and caller.operator and access.input_delay(caller.tenant) == 0
    assert rights(access.authenticate(access.issue(caller, "s", "watch")[0]), "s") == ["WATCH"]


def test_a_tenants_limits_fall_back_on_the_default_ones(keys, path):
    key = keys("create", "acme")
    keys("quota", "--live-sessions", "2", "--session-seconds", "60")
    keys("quota", "acme", "--live-sessions", "0", "--storage-bytes", "5", "--inputs-per-second", "0.001")
    assert "storage_bytes\tnone" in keys("quota", "acme", "--storage-bytes", "none")
    access = router(path)
    assert access.authenticate(key).quota == Quota(live_sessions=0, inputs_per_second=0.001, session_seconds=60)
    assert access.quota("rival") == Quota(live_sessions=2, session_seconds=60)
    assert access.input_delay("acme") == 0 < access.input_delay("acme") and access.input_delay("rival") == 0


def test_a_refused_command_changes_nothing(keys, path):
    keys("create", "acme")
    before = path.read_bytes()
    for words in (["create", "a b"], ["create", "a\n"], ["revoke", "nobody"], ["quota", "--live-sessions", "-1"]):
        keys(*words, fails=True)
    assert path.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_keys_file_saved_on_windows_is_read(keys, path, encoding):
    key = keys("create", "acme", "--note", "für Zoë")
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert router(path).authenticate(key).tenant == "acme" and "für Zoë" in keys("list")


def test_a_keys_file_may_have_comments_and_an_edit_does_not_lose_them(keys, path):
    key = keys("create", "acme")
    path.write_text(noted := "// Ask Zoe first.\n" + path.read_text().replace("]", ",]"))
    assert router(path).authenticate(key).tenant == "acme"
    keys("create", "rival")
    keys("create", "third")
    assert [copy.read_text() for copy in path.parent.glob("*.bak")] == [noted]
    assert router(path).authenticate(key).tenant == "acme"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_token_secret_in_another_encoding_is_refused(keys, path, tmp_path, encoding):
    keys("create", "acme")
    (tmp_path / "secret").write_text("é" * 32, encoding=encoding)
    with pytest.raises(InputError, match="save the file as UTF-8"):
        router(path, tmp_path / "secret")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one JSON object"),
        ("[]", "Expected `object`"),
        ('{"quotas": {"acme": {"live_session": 1}}}', "unknown field `live_session`"),
        ('{"quotas": {"acme": {}, "acme": {"live_sessions": 1}}}', "'acme' twice"),
        ('// keys\n{"keys": [}', "line 2, column 11"),
        ('{"default_quota": {"inputs_per_second": NaN}}', "inputs_per_second"),
        ('{"keys": [{"id": "1", "tenant": "a", "sha256": "wlk_pasted"}]}', "sha256"),
        pytest.param("[" * 100000, "is wrong", id="deep"),
    ],
)
def test_a_wrong_keys_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "keys.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        router(tmp_path / "keys.json")


@pytest.mark.parametrize("rate", [0.25, 1, 30])
def test_inputs_pass_at_the_rate_after_a_burst_of_one_second(rate):
    meter, rng, now, passed = InputMeter(), random.Random(0), 1e6, 0
    while now < 1e6 + 100:
        if delay := meter.delay("acme", rate, now):
            now += delay * rng.choice([0.3, 1])
        else:
            passed += 1
    assert abs(passed - (100 * rate + max(rate, 1))) <= 1
