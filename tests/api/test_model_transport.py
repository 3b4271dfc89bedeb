"""What goes over the wire to a model, held against the providers' own SDKs."""

import asyncio
import os
import subprocess

import pytest

from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.protocols import Request
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.models import ModelSpec
from tests.support.certificates import loopback_tls
from tests.support.provider import KEY, PASS, Provider, Status

MESSAGES = [{"role": "user", "content": "Héllo"}]
both_protocols = pytest.mark.parametrize("protocol", ["openai", "anthropic"])


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("SSL_CERT_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", "X-Team: a: b\nno header\n X-Gate :open")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")


def ask(binding):
    async def once():
        model = Model(ModelSpec.model_validate(binding), Scrubber())
        try:
            return (await model.ask(Request(MESSAGES), Usage())).text
        finally:
            await model.close()

    return asyncio.run(once())


def ask_by_sdk(protocol):
    sdk = pytest.importorskip(protocol)
    with (sdk.OpenAI if protocol == "openai" else sdk.Anthropic)(max_retries=0) as client:
        resource = client.chat.completions if protocol == "openai" else client.messages
        resource.create(model="mock-model", max_tokens=5, messages=MESSAGES)


def essence(call):
    about_the_client = ("x-stainless-", "user-agent", "accept-encoding", "connection", "content-length")
    return call.path, call.body, {k: v for k, v in call.headers.items() if not k.startswith(about_the_client)}


def unbound(provider, protocol, monkeypatch, host="127.0.0.1"):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}:{provider.server_port}/gate/v1/")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://{host}:{provider.server_port}/gate")
    binding = provider.binding(protocol, apiKeySecret=None, params={"max_tokens": 5})
    del binding["baseUrl"]
    return binding


@both_protocols
def test_the_request_is_the_one_that_the_sdk_sends(provider, protocol, monkeypatch):
    assert ask(unbound(provider, protocol, monkeypatch)) == PASS
    ask_by_sdk(protocol)
    ours, theirs = map(essence, provider.calls)
    assert ours == theirs
    assert ours[2]["x-team"] == "a: b"


@both_protocols
def test_a_binding_with_its_own_address_gets_no_header_from_the_environment(provider, protocol):
    ask(provider.binding(protocol))
    assert not provider.calls[0].headers.keys() & {"x-team", "x-gate", "openai-organization", "openai-project"}


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [
        ("127.0.0.1", "", True),
        ("127.0.0.1", "a.test, 127.0.0.1", False),
        ("127.0.0.1", "a.test,*", False),
        ("127.0.0.1", "127.0.0.0/8", False),
        ("localhost", "localhost", False),
        ("localhost", "host,.localhost", True),
    ],
)
def test_proxies(provider, monkeypatch, variable, host, exempt, proxied):
    with Provider() as proxy:
        monkeypatch.setenv(variable, f"me:pw@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("NO_PROXY", exempt)
        ask(unbound(provider, "openai", monkeypatch, host))
        proxy.shutdown()
    assert [call.headers["proxy-authorization"] for call in proxy.calls] == (["Basic bWU6cHc="] if proxied else [])
    assert len(provider.calls) == (not proxied)


def test_no_redirect_cookie_or_netrc_is_followed(provider, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password pw")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    replies = [Status(500, headers={"set-cookie": "a=b"}), Status(307, headers={"location": "/elsewhere"})]
    provider.reply = lambda _: replies.pop(0)
    with pytest.raises(ModelError, match="answered 307"):
        ask(provider.binding(baseUrl=f"http://localhost:{provider.server_port}/v1"))
    sent = [(call.headers["authorization"], call.headers.get("cookie")) for call in provider.calls]
    assert sent == [(f"Bearer {KEY}", None)] * 2


@pytest.mark.parametrize(("variable", "path"), [("SSL_CERT_FILE", "trusted/ca.pem"), ("SSL_CERT_DIR", "trusted")])
def test_a_private_certificate_is_trusted_only_when_named(provider, monkeypatch, tmp_path, variable, path):
    with Provider(loopback_tls(tmp_path / "tls")) as server:
        (tmp_path / "trusted").mkdir()
        (tmp_path / "tls/ca.pem").rename(tmp_path / "trusted/ca.pem")
        subprocess.run(["openssl", "rehash", tmp_path / "trusted"], check=True)
        binding = server.binding(baseUrl=f"https://127.0.0.1:{server.server_port}/v1")
        with pytest.raises(ModelError, match="certificate verify failed"):
            ask(binding)
        monkeypatch.setenv(variable, str(tmp_path / path))
        assert ask(binding) == PASS
        server.shutdown()
