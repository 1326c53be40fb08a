"""What the server refuses."""

import contextlib
import socket
import subprocess

import pytest
from harness import QUARK, Server, wait_until
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus

TOKEN = "0123456789-abcdef"


@pytest.fixture(scope="module")
def shared(small_model):
    server = Server("--model", small_model)
    yield server
    assert server.stop() == 0


def refusal_of(server, **options):
    with pytest.raises(InvalidStatus) as refused:
        server.connect(**options)
    return refused.value.response.status_code


def test_it_serves_its_page_and_no_file_of_the_machine(shared):
    status, page, headers = shared.request("/?from=a-link")
    assert status == 200 and "<canvas" in page
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert shared.request("/main.js")[2]["Content-Type"].startswith("text/javascript")
    assert shared.request("/", "HEAD")[:2] == (200, "")
    assert shared.request("/", "POST")[0] == 405
    assert shared.request("/v1/world")[0] == 426
    assert shared.request("/", Cookie="x" * 20_000)[0] == 431
    for path in ("/../README.md", "/%2e%2e/README.md", "/README.md", "//main.js", "/v2/world"):
        assert shared.request(path)[0] == 404


def test_metrics_are_in_prometheuss_format(shared):
    shared.join().step()
    families = {f.name: f for f in text_string_to_metric_families(shared.request("/metrics")[1])}
    assert families["quark_max_worlds"].samples[0].value == 4
    assert families["quark_device_memory_bytes"].samples[0].value > 0
    *buckets, _, count = (sample.value for sample in families["quark_batch_seconds"].samples)
    assert buckets == sorted(buckets) and buckets[-1] == count > 0


def test_other_names_and_other_sites_are_refused(shared):
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert shared.request("/", Host=host)[0] == 200
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", ""):
        assert shared.request("/", Host=host)[0] == 403
    for origin in ("http://example.com", "null", "http://127.0.0.1:1", "http://127.0.0.1"):
        assert refusal_of(shared, origin=origin) == 403
    shared.join(origin=f"http://127.0.0.1:{shared.port}").socket.close()


def test_behind_a_proxy_only_the_named_origin_is_its_own(start, small_model):
    names = [
        "--allow-host",
        "a.example:8443",
        "--allow-host",
        "b.example",
        "--allow-host",
        "[::1]:9",
    ]
    server = start("--model", small_model, "--token", TOKEN, *names)
    for host, origin, status in [
        ("a.example", "https://a.example:8443", 200),
        ("127.0.0.1:8787", "https://a.example:8443", 200),
        ("b.example:443", "https://b.example", 200),
        ("b.example:443", "http://b.example", 403),
        ("a.example", "https://a.example:8444", 403),
        ("a.example:8443", "https://a.example", 403),
        ("b.example", "https://b.example:8443", 403),
        ("b.example:8787", "http://b.example", 403),
        ("127.0.0.1:8787", "https://b.example", 403),
        ("localhost:1", f"http://127.0.0.1:{server.port}", 403),
        ("c.example", "https://a.example:8443", 403),
    ]:
        for name in ("Origin", "Quark-Origin"):
            headers = {"Host": host, name: origin, "Authorization": f"Bearer {TOKEN}"}
            assert server.request("/v1/access", **headers)[0] == status, (host, origin)
    forged = {"Origin": "http://c.example", "Quark-Origin": f"http://127.0.0.1:{server.port}"}
    for path in ("/", "/healthz", "/metrics", "/v1/world", "/v1/world?.js"):
        assert server.request(path, **forged)[0] == 403
    # Only scripts are spared, and without a header that would let another site read them.
    status, _, headers = server.request("/main.js", **forged)
    assert status == 200 and "Access-Control-Allow-Origin" not in headers
    assert server.request("/main.js", Host="c.example")[0] == 403


def test_a_token_guards_worlds_and_metrics(start, small_model):
    server = start("--model", small_model, variables={"QUARK_TOKEN": TOKEN})
    assert TOKEN not in server.address
    assert server.request("/")[0] == 200
    for path in ("/metrics", "/v1/access", f"/v1/access?token={TOKEN}"):
        assert server.request(path)[0] == 401
        assert server.request(path, Authorization=f"Bearer {TOKEN}")[0] == 200
    assert refusal_of(server) == 401
    for guess in (TOKEN[:-1], TOKEN + "0", TOKEN * 2):
        assert refusal_of(server, subprotocols=["quark", f"token.{guess}"]) == 401
    assert server.join(subprotocols=["quark", f"token.{TOKEN}"]).socket.subprotocol == "quark"
    server.join(additional_headers={"Authorization": f"Bearer {TOKEN}"})


@pytest.mark.parametrize("option", [("--host", "0.0.0.0"), ("--allow-host", "Play.Example.com")])
def test_beyond_loopback_it_makes_a_token(start, small_model, option):
    server = start("--model", small_model, *option)
    token = server.address.partition("#token=")[2]
    assert len(token) == 32
    assert refusal_of(server) == 401
    name = "play.example.com" if option[0] == "--allow-host" else socket.gethostname()
    headers = {"Host": name, "Origin": f"https://{name}", "Authorization": f"Bearer {token}"}
    assert server.request("/v1/access", **headers)[0] == 200


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("walk", "a JSON object"),
        ("[" * 4000, "a JSON object"),
        ('{"type": "run"}', "type must be"),
        ('{"type": "input", "buttons": [90]}', "below 90"),
        ('{"type": "input", "buttons": [-1]}', "below 90"),
        ('{"type": "input", "buttons": 87}', "a list"),
        ('{"type": "input", "mouse_dx": NaN}', "a JSON object"),
        ('{"type": "input", "mouse_dx": "1"}', "must be a number"),
        ('{"type": "reset", "seed": "1x"}', "seed must be"),
        ('{"type": "save", "path": "world"}', 'no field "path"'),
        ('{"type": "more", "up_to": -1}', "up_to must be"),
        ('{"type": "load", "bytes": 1, "receipts": 1}', "true or false"),
        ('{"type": "load"}', "bytes must be"),
        ('{"type": "input"' + " " * 5000 + "}", "4096 bytes"),
        (b"bytes", 'follow "upload"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_is_explained_and_ends_the_connection(shared, message, cause):
    client = shared.join()
    client.socket.send(message)
    error = client.expect("error")
    assert error["code"] == "bad_message" and cause in error["message"]
    with pytest.raises(ConnectionClosed, match="1008"):
        client.receive()


def test_sizes_and_rates_have_limits(server):
    client = server.join()
    with pytest.raises(ConnectionClosed):
        client.socket.send(bytes(client.offer["max_chunk_bytes"] + 1))
        client.receive()

    client = server.join()
    client.send("picture", bytes=10)
    client.send("save")
    assert client.expect("error")["code"] == "too_fast"
    client.socket.send(bytes(11))
    assert "longer than its 10 bytes" in client.expect("error")["message"]

    client = server.join()
    for _ in range(14):
        client.send("reset")
    assert client.expect("error")["code"] == "too_fast"
    with contextlib.suppress(ConnectionClosed):
        for _ in range(100_000):
            client.send("input")
    assert server.metric('refusals_total{code="too_many_messages"}') == 1
    server.join().step()


def test_silent_connections_keep_nobody_out(shared):
    with contextlib.ExitStack() as silent:
        for _ in range(300):
            silent.enter_context(socket.create_connection(("127.0.0.1", shared.port)))
        shared.join().step()


def test_bad_arguments_are_refused_before_an_address_is_printed(shared):
    for arguments, cause in [
        (["--port", str(shared.port)], "Address already in use"),
        (["--port", "0", "--token", "short"], "16 or more characters"),
        (["--port", "0", "--allow-host", "https://example.com"], "not a host's name"),
        (["--port", "0", "--device", "tpu"], "tpu"),
        (["--port", "0", "--image", "missing.png"], "cannot read missing.png"),
    ]:
        done = subprocess.run([QUARK, "serve", *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr


def test_play_opens_the_browser_on_its_address(start, small_model, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n')
    browser.chmod(0o755)
    server = start("--model", small_model, command="play", variables={"BROWSER": str(browser)})
    wait_until(opened.exists)
    assert opened.read_text().strip() == server.address == f"http://127.0.0.1:{server.port}/"
