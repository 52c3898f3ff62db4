import http.server
import os
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.execution.namespace import isolated, sh
from tests.support import progress, started, training_at, wait_for, write_study

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@isolated("strace")
def test_a_local_study_stays_on_loopback_and_wants_its_token(tmp_path, monkeypatch):
    requests = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    for name in [
        name for name in os.environ if name.startswith("RAY_") or name.lower() == "no_proxy"
    ]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    env = {"HOME": str(tmp_path / "home")}
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        env[name] = f"http://127.0.0.1:{proxy.server_port}"
    study = write_study(tmp_path, {"model": {"own_models:Slow": {"weight": 1e-3}}}, {"epochs": 110})
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "--decode-fds=socket",
        "-o",
        tmp_path / "trace",
        "-e",
        "trace=bind,listen,connect,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
    ]

    with started("launch", study, "--out", tmp_path / "out", prefix=trace, env=env) as launch:
        wait_for(lambda: training_at(tmp_path / "out", 0), 120)
        listening = [c for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN]
        assert len(listening) > 5
        assert {connection.laddr.ip for connection in listening} <= LOOPBACK

        now = progress(tmp_path / "out")
        token, jobs = Path(now["token"]).read_text(), f"{now['dashboard']}/api/jobs/"
        assert Path(now["token"]).parent.stat().st_mode & 0o077 == 0
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(jobs)
        assert (
            urllib.request.urlopen(
                urllib.request.Request(jobs, headers={"Authorization": f"Bearer {token}"})
            ).status
            == 200
        )
        tasks = urllib.request.Request(
            f"{now['dashboard']}/api/v0/tasks", headers={"Authorization": f"Bearer {token}"}
        )
        wait_for(lambda: b'"p0000-Slow-m2-s0"' in urllib.request.urlopen(tasks).read(), 10, 0.5)
        address = re.search(r"--gcs-address=(\S+)", sh("ps axww"))[1]
        ask = (
            f"from ray._raylet import GcsClient; GcsClient({address!r}).internal_kv_get(b'a', None)"
        )
        for offered, admitted in ((token, True), ("wrong", False)):
            client = os.environ | env | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": offered}
            client = {name: value for name, value in client.items() if "proxy" not in name.lower()}
            answer = subprocess.run(
                [sys.executable, "-c", ask], env=client, capture_output=True, timeout=60
            )
            assert (answer.returncode == 0) == admitted, answer.stderr
        assert launch.wait(120) == 0, launch.stdout.read()

    calls = (tmp_path / "trace").read_text()
    listened = re.findall(r"listen\(\d+<TCP(?:v6)?:\[(.*?)\]>", calls)
    assert len(listened) > 5
    assert {address.rsplit(":", 1)[0].strip("[]") for address in listened} <= LOOPBACK
    # Older versions of Ray bind TCP sockets to find free ports, and never listen on them.
    calls = re.sub(r"bind\(\d+<TCP.*", "", calls)
    tried = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in tried
    assert tried <= LOOPBACK
    assert requests == []
    assert not (tmp_path / "home" / ".ray").exists()
