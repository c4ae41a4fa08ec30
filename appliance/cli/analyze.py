"""`lymphlens analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.console import (
    NOT_SCORED,
    ConfigOption,
    DeviceOption,
    fail,
    print_figures,
    progress_bars,
)
from appliance.domain.choices import Histology, SpecimenType


def analyze(
    slide: Annotated[
        Path,
        typer.Argument(help="A folder of DICOM files, one of them, a vendor's file or an image."),
    ],
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The folder to write the results into.")
    ],
    histology: Annotated[Histology | None, typer.Option(case_sensitive=False)] = None,
    specimen: Annotated[SpecimenType | None, typer.Option(case_sensitive=False)] = None,
    pretreated: Annotated[
        bool, typer.Option("--pretreated", help="Treated before sampling.")
    ] = False,
    mpp: Annotated[
        float | None, typer.Option(help="µm per pixel, in place of what the file states.")
    ] = None,
    device: DeviceOption = None,
    config: ConfigOption = None,
) -> None:
    """Analyse one slide. Exits with 3 when the slide is refused or held."""
    from appliance.analysis import api
    from appliance.domain.settings import load_settings
    from appliance.reports.folder import write_result

    settings = load_settings(config, device=device)
    with progress_bars() as progress:
        result = api.analyze(
            slide,
            histology=histology,
            specimen=specimen,
            pretreated=pretreated,
            mpp=mpp,
            settings=settings,
            progress=progress,
        )
    write_result(result, out, settings)
    if hold := result.quality.hold:
        fail(hold.message, NOT_SCORED)
    measured = [each for each in result.measurements.values() if each.value is not None]
    print_figures({each.definition.label: each for each in measured})
    for reason in dict.fromkeys(each.absent_reason for each in result.measurements.values()):
        if reason:
            print(f"Not all was measured. {reason}")
