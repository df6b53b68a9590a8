"""These tests cover the HTTP client's credentials, redirects, proxies and certificates."""

import base64
import json
import logging
import select
import socket

import pytest
from werkzeug.serving import make_ssl_devcert

from precomp import DataError, UsageError
from precomp.store.remote import credentials, parse_url
from tests.servers import Redirect

TOKEN = {"Authorization": "Bearer hush", "X-Api-Key": "hush"}
SIGNED = "a%2fb%2F~%7e//./c;v=1?name=x%3b+y*%3DUTF-8%27%27&ids=[1|2]&rate=5%&sig=hush=="


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "file").write_bytes(b"data")
    return tmp_path


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_ssl_devcert(str(tmp_path_factory.mktemp("tls") / "tls"), "localhost")


@pytest.fixture
def secure(serve, folder, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    return serve(folder, certificate=certificate)


def read(url):
    return (parse_url(url) / "file").read_bytes()


def secrets(server):
    return [{name for name in TOKEN if name in request.headers} for request in server.requests]


def give_credentials(way, server, monkeypatch):
    """Return the URL to read."""
    if way == "headers":
        monkeypatch.setenv(credentials.VARIABLE, json.dumps({server.url: TOKEN}))
    if way == "netrc":
        (server.folder / "netrc").write_text("machine localhost login ann password hush")
        monkeypatch.setenv("NETRC", str(server.folder / "netrc"))
    return server.url.replace("//", "//ann:hush@") if way == "login" else server.url


def test_a_token_goes_only_to_the_server_that_it_names(serve, folder, monkeypatch):
    own, other = serve(folder), serve(folder)
    named = {own.url: TOKEN, other.url.replace("http", "https"): TOKEN}
    monkeypatch.setenv(credentials.VARIABLE, json.dumps(named))
    assert read(own.url) == read(other.url) == b"data"
    assert own.requests[0].headers.items() >= TOKEN.items()
    assert secrets(other) == [set()]


@pytest.mark.parametrize("way", ["headers", "netrc", "login"])
def test_credentials_follow_a_redirect_on_their_server_and_not_to_plain_http(
    secure, serve, folder, monkeypatch, way
):
    plain = serve(folder)
    away = f"http://localhost:{plain.server_port}/file"
    secure.fault = lambda request: Redirect("moved" if request.path == "file" else away)
    assert read(f"{give_credentials(way, secure, monkeypatch)}?sig=hush") == b"data"
    assert ["Authorization" in names for names in secrets(secure)] == [True, True]
    assert (secrets(plain), plain.requests[0].query) == ([set()], "")


@pytest.mark.parametrize("way", ["headers", "login"])
def test_credentials_do_not_follow_a_redirect_to_another_secure_server(
    secure, serve, folder, certificate, monkeypatch, way
):
    other = serve(folder, certificate=certificate)
    secure.fault = lambda request: Redirect(f"{other.url}/file")
    assert read(give_credentials(way, secure, monkeypatch)) == b"data"
    assert secrets(other) == [set()]


def test_a_login_follows_an_upgrade_to_https():
    plain, secure = map(credentials.origin_of, ["http://host", "https://HOST:443"])
    assert credentials.headers_for(secure, plain, "ann:hush")
    assert not credentials.headers_for(plain, secure, "ann:hush")


def test_the_default_entry_of_netrc_goes_to_no_host(serve, folder, monkeypatch):
    (folder / "netrc").write_text("default login ann password hush")
    monkeypatch.setenv("NETRC", str(folder / "netrc"))
    server = serve(folder)
    read(server.url)
    assert secrets(server) == [set()]


def test_fsspecs_headers_are_not_sent_and_users_learn_the_new_way(
    serve, folder, monkeypatch, caplog
):
    monkeypatch.setattr("fsspec.config.conf", {"http": {"headers": TOKEN}})
    credentials._configured.cache_clear()
    server = serve(folder, lambda request: None if "Authorization" in request.headers else 401)
    for _ in range(2):
        with pytest.raises(DataError, match="401") as caught:
            read(server.url)
    assert caplog.text.count("fsspec's settings for HTTP are not used") == 1
    assert secrets(server) == [set(), set()]
    name, value, _ = str(caught.value).rpartition(" set ")[2].split("'")
    monkeypatch.setenv(name.rstrip("="), value)
    assert read(server.url) == b"data"


@pytest.mark.parametrize(
    "text",
    [
        "Bearer hush",
        '{"Authorization": "Bearer hush"}',
        '{"hush.example": {"A": "hush"}}',
        '{"https://host/team": {"A": "hush"}}',
        '{"https://host": {"A": "hush\\n"}}',
    ],
)
def test_malformed_headers_are_refused_and_not_quoted(serve, folder, monkeypatch, text):
    monkeypatch.setenv(credentials.VARIABLE, text)
    with pytest.raises(UsageError, match=credentials.VARIABLE) as caught:
        read(serve(folder).url)
    assert "hush" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("start", ["/", "{url}/"])
def test_a_signed_redirect_is_asked_for_byte_for_byte_and_not_logged(serve, folder, caplog, start):
    caplog.set_level(logging.DEBUG)
    (folder / "a/b/~~").mkdir(parents=True)
    (folder / "a/b/~~/c;v=1").write_bytes(b"signed")
    server = serve(folder)
    location = Redirect(f"{start.format(url=server.url)}{SIGNED}#part")
    server.fault = lambda request: location if request.path == "file" else None
    assert b"".join((parse_url(server.url) / "file").chunks(1, 4)) == b"ign"
    assert server.requests[1].target == f"/{SIGNED}"
    assert server.requests[1].headers["Range"] == "bytes=1-3"
    assert "hush" not in caplog.text


@pytest.mark.parametrize(
    ("location", "cause"),
    [("/file", "after 10 redirects"), ("file:///hush", "malformed"), ("http://[hush", "malformed")],
)
def test_a_redirect_that_leads_nowhere_is_an_error(serve, folder, location, cause):
    with pytest.raises(DataError, match=cause):
        read(serve(folder, lambda request: Redirect(location)).url)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_certificate_is_trusted_only_if_the_environment_names_it(
    serve, folder, certificate, monkeypatch, variable
):
    server = serve(folder, certificate=certificate)
    with pytest.raises(DataError, match=r"certificate is not trusted\. .*SSL_CERT_FILE"):
        read(server.url)
    monkeypatch.setenv(variable, certificate[0])
    assert read(server.url) == b"data"
    with pytest.raises(DataError, match="certificate is not trusted"):
        read(server.url.replace("localhost", "127.0.0.1"))


def test_a_proxy_forwards_plain_requests_unless_the_host_is_exempt(serve, folder, monkeypatch):
    server, proxy = serve(folder), serve(folder)
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http://", "ann:hu%40sh@"))
    monkeypatch.setenv("NO_PROXY", "localhost")
    assert read(f"{server.url}?sig=%2f") == b"data"
    assert read(server.url.replace("127.0.0.1", "localhost")) == b"data"
    (forwarded,), (direct,) = proxy.requests, server.requests
    assert forwarded.target == f"{server.url}/file?sig=%2f"
    assert forwarded.headers["Host"] == server.url.removeprefix("http://")
    assert base64.b64decode(forwarded.headers["Proxy-Authorization"][6:]) == b"ann:hu@sh"
    assert "Proxy-Authorization" not in direct.headers


def test_a_proxy_tunnels_secure_requests_and_sees_no_token(secure, serve, folder, monkeypatch):
    tunnels = []

    def connect(handler):
        tunnels.append((handler.path, dict(handler.headers)))
        with socket.create_connection(secure.server_address) as far:
            handler._begin(200, {})
            other = {far: handler.connection, handler.connection: far}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[end].sendall(data)

    proxy = serve(folder)
    monkeypatch.setattr(proxy.RequestHandlerClass, "do_CONNECT", connect, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ann:dummy@"))
    monkeypatch.delenv("NO_PROXY")
    assert read(give_credentials("headers", secure, monkeypatch)) == b"data"
    ((target, headers),), (request,) = tunnels, secure.requests
    assert target == request.headers["Host"] == secure.url.removeprefix("https://")
    assert headers.keys() & {"Proxy-Authorization", *TOKEN} == {"Proxy-Authorization"}
    assert request.headers.keys() & {"Proxy-Authorization", *TOKEN} == TOKEN.keys()
