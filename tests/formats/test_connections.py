"""HTTPS and proxies, all on loopback."""

import importlib.util
import os
import shutil
import subprocess

import pytest

from splat_addon.sources import transport
from tests.formats.scenes import content, refusal
from tests.support.http_server import Server

SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch):
    monkeypatch.setattr(transport, "BACKOFF_SECONDS", 0.001)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)
    transport._session.cache_clear()
    yield
    transport._session.cache_clear()


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A folder with an authority's certificate, ca.pem, and one that it signed, with its key: server.pem."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl program")
    folder = tmp_path_factory.mktemp("certificates")
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=server -keyout key -out signed -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes {arguments}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "server.pem").write_bytes((folder / "key").read_bytes() + (folder / "signed").read_bytes())
    return folder


@pytest.fixture
def secure(manifest, certificates):
    with Server(manifest.parent, pem=certificates / "server.pem") as server:
        yield server.url(f"lod-meta.json?token={SECRET}")


# OpenSSL takes the system's store from SSL_CERT_FILE.
@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_companys_authority_is_trusted(secure, certificates, manifest, read_options, monkeypatch, variable):
    monkeypatch.setenv(variable, str(certificates / "ca.pem"))
    assert content(secure, read_options) == content(manifest, read_options)
    assert "not trusted" in refusal(secure.replace("127.0.0.1", "localhost"), read_options)


def test_an_unknown_authority_is_refused_with_the_cure(secure, read_options):
    message = refusal(secure, read_options)
    assert "not trusted" in message and "REQUESTS_CA_BUNDLE" in message and SECRET not in message


@pytest.mark.parametrize("name", ["absent.pem", "lod-meta.json"])
def test_an_unusable_bundle_is_named(secure, manifest, read_options, monkeypatch, name):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(manifest.with_name(name)))
    assert "missing or holds no certificate" in refusal(secure, read_options)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("http", "proxy wants credentials"),
        ("stopped", "proxy cannot be reached"),
        ("socks5", "SOCKS proxy"),
        ("gopher", "proxy's address"),
    ],
)
def test_a_proxys_faults_are_named_as_its_own(tmp_path, read_options, monkeypatch, scheme, kind, cause):
    if kind == "socks5" and importlib.util.find_spec("socks"):
        pytest.skip("PySocks is installed")
    with Server(tmp_path) as proxy:
        proxy.script["a.json"] = [407]
        if kind == "stopped":
            proxy.stop()
        address = proxy.url().replace("http://", f"{kind.replace('stopped', 'http')}://me:{SECRET}@")
        monkeypatch.setenv(f"{scheme}_proxy", address)
        message = refusal(proxy.url("a.json").replace("http", scheme), read_options)
    assert cause in message and SECRET not in message
