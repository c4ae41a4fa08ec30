"""`lymphlens serve` and `lymphlens demo`."""

import logging
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from appliance.cli.console import ConfigOption, DeviceOption

if TYPE_CHECKING:
    from appliance.domain.settings import Settings
    from appliance.service.running import Service

DataOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="The folder for the inbox, database and reports."),
]
PortOption: TypeAlias = Annotated[
    int | None, typer.Option(help="The dashboard's port; 8501 by default.")
]
MetricsOption: TypeAlias = Annotated[
    int | None, typer.Option(help="Prometheus's port; 9464 by default.")
]


def serve(
    data: DataOption = None,
    port: PortOption = None,
    metrics_port: MetricsOption = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
) -> None:
    """Watch DATA/inbox, analyse each slide, and serve the dashboard and metrics on loopback."""
    from appliance.domain.settings import load_settings

    settings = load_settings(config, data=data, port=port, metrics_port=metrics_port, device=device)
    with _serving(settings):
        pass


def demo(
    slide: Annotated[
        Path | None, typer.Argument(help="Your own slide, in place of a drawn one.")
    ] = None,
    data: DataOption = Path("lymphlens-demo"),
    port: PortOption = None,
    metrics_port: MetricsOption = None,
    device: DeviceOption = None,
) -> None:
    """Send a slide through the inbox, and show it in the dashboard."""
    from appliance.domain.geometry import Spacing
    from appliance.domain.settings import load_settings
    from appliance.slides.opening import open_slide, slide_files
    from appliance.slides.synthetic.drawing import UM_PER_PX, draw_section
    from appliance.slides.synthetic.writing import write_series

    settings = load_settings(data=data, port=port, metrics_port=metrics_port, device=device)
    if slide:
        with open_slide(slide) as opened:
            name = opened.info.id
    with _serving(settings) as service:
        if slide:
            folder = service.layout.inbox / name
            folder.mkdir(exist_ok=True)
            for number, file in enumerate(slide_files(slide)):
                shutil.copyfile(file, folder / f"{number}{file.suffix[:8]}")
                if file.suffix.lower() == ".mrxs":
                    shutil.copytree(file.with_suffix(""), folder / str(number), dirs_exist_ok=True)
        else:
            print("Drawing a synthetic slide.", flush=True)
            write_series(
                draw_section().rgb, Spacing.square(UM_PER_PX), service.layout.inbox / "synthetic"
            )
        print(
            "The slide is in the inbox, and will show in the dashboard within seconds.", flush=True
        )


@contextmanager
def _serving(settings: "Settings") -> Iterator["Service"]:
    """The body runs once the service is up; then it serves until it is told to stop."""
    from appliance.dashboard.app import create_app
    from appliance.service.running import LOOPBACK, running

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("appliance").setLevel(logging.INFO)
    # The server passes the signal on once it has stopped; exiting by exception stops the rest.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with running(settings) as service:
        yield service
        print(f"Inbox      {service.layout.inbox}")
        print(f"Metrics    http://{LOOPBACK}:{settings.metrics_port}/metrics")
        print(f"Dashboard  {service.address}  (Ctrl+C stops it)", flush=True)
        service.serve(create_app(service))
