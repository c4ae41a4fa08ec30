"""The real service in a process of its own, on free loopback ports."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from appliance.service.layout import Layout
from appliance.service.store import Store
from tests.needs import eventually, free_port


class Served:
    def __init__(self, folder, command="serve"):
        self.layout, self.log, self.command = Layout(folder / "data"), folder / "log", command
        self.port, self.metrics_port = free_port(), free_port()
        self.address = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        self.store = Store(self.layout.database("store"))
        return self

    def __exit__(self, *_):
        self.kill()
        self.store.engine.dispose()

    def start(self):
        options = [
            "--data",
            self.layout.root,
            "--port",
            self.port,
            "--metrics-port",
            self.metrics_port,
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "appliance", self.command, *map(str, options)],
                env=os.environ | {"LYMPHLENS_SETTLE_SECONDS": "0.5"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(self._is_up)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def get(self, url, **options):
        return httpx.get(url, trust_env=False, timeout=60, **options)

    def metrics_text(self):
        return self.get(f"http://127.0.0.1:{self.metrics_port}/metrics").text

    def metric(self, name, **labels):
        samples = (
            s
            for family in text_string_to_metric_families(self.metrics_text())
            for s in family.samples
        )
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def wait_for(self, state, count=1):
        eventually(lambda: self.store.counts()[state] >= count, seconds=300)

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get(f"{self.address}/_stcore/health").is_success
