"""Start the parts of the service in order, and stop them in reverse."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import uvicorn
import watchfiles
from prometheus_client import CollectorRegistry, start_http_server
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp

from appliance.domain.errors import TryLaterError
from appliance.domain.settings import Settings
from appliance.service.analyst import Analyst
from appliance.service.intake import Intake
from appliance.service.jobs import Worker, running_queue
from appliance.service.layout import Layout
from appliance.service.metrics import StoreCollector
from appliance.service.store import Store

LOOPBACK = "127.0.0.1"
TICK_MS = 500
SCAN_DUTY = 0.03
"""The most of one core that looking through the inbox may take, however much it holds."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    settings: Settings
    layout: Layout
    store: Store
    listener: socket.socket
    broken: threading.Event
    """Set when intake has died, since a service that takes no slides must not look alive."""

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.settings.port}"

    def serve(self, app: ASGIApp) -> None:
        """Until SIGINT or SIGTERM. There is no access log, because addresses can name cases."""
        config = uvicorn.Config(
            app, access_log=False, log_level="warning", timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)

        def stop_when_broken() -> None:
            self.broken.wait()
            server.should_exit = True

        threading.Thread(target=stop_when_broken, daemon=True).start()
        server.run([self.listener])
        if self.broken.is_set():
            raise TryLaterError("The inbox can no longer be watched; start the service again.")


@contextmanager
def running(settings: Settings) -> Iterator[Service]:
    layout = Layout(settings.data.resolve())
    layout.create()
    with ExitStack() as stack:
        stack.enter_context(layout.locked())
        with _binding(settings.port, "--port"):
            listener = stack.enter_context(socket.create_server((LOOPBACK, settings.port)))
        store = Store(layout.database("store"))
        stack.callback(store.engine.dispose)
        registry = CollectorRegistry()
        registry.register(StoreCollector(store))
        with _binding(settings.metrics_port, "--metrics-port"):
            metrics, _ = start_http_server(settings.metrics_port, LOOPBACK, registry)
        stack.enter_context(metrics)
        stack.callback(metrics.shutdown)

        worker = Worker(layout, store, stack.enter_context(closing(Analyst(settings))))
        enqueue = stack.enter_context(running_queue(layout, store, worker))
        intake, stop = (
            Intake(layout.inbox, store, enqueue, settings.settle_seconds),
            threading.Event(),
        )
        watcher = threading.Thread(
            target=_watch, args=(layout, intake, settings, stop), name="intake"
        )
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(stop.set)
        yield Service(settings, layout, store, listener, stop)


@contextmanager
def _binding(port: int, flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TryLaterError(f"Port {port} cannot be used; choose another with {flag}.") from error


def _watch(layout: Layout, intake: Intake, settings: Settings, stop: threading.Event) -> None:
    """File events make it prompt. Full scans make it right, since shares send no events."""
    next_scan = 0.0
    events = watchfiles.watch(
        layout.inbox,
        watch_filter=lambda _, path: "/." not in path.removeprefix(str(layout.inbox)),
        stop_event=stop,
        debounce=TICK_MS,
        rust_timeout=TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        for changes in events:
            now, spent = time.monotonic(), time.thread_time()
            try:
                intake.step(now, None if now >= next_scan else {path for _, path in changes})
            except OperationalError as error:
                log.warning(
                    "The database refused a new slide, which will be tried again: %s", error.orig
                )
            if now >= next_scan:
                rest = min((time.thread_time() - spent) / SCAN_DUTY, 60)
                next_scan = now + max(settings.rescan_seconds, rest)
    finally:
        stop.set()
