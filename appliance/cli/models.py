"""`lymphlens models`."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.console import ConfigOption, print_figures, progress_bars
from appliance.cli.train import SlidesOption

app = typer.Typer(help="List and evaluate model packs.", no_args_is_help=True)


@app.command("list")
def list_packs(config: ConfigOption = None) -> None:
    """Show the packs in use."""
    from appliance.domain.settings import load_settings
    from appliance.inference.packs import Task, find_pack

    packs = [find_pack(task, load_settings(config).models) for task in Task]
    print_figures({pack.manifest.task: f"{pack.manifest.version}  {pack.folder}" for pack in packs})


@app.command()
def evaluate(
    labels: Annotated[
        Path,
        typer.Argument(
            help="For a TLS pack, a table of outlined slides; else a folder with an index.csv."
        ),
    ],
    pack: Annotated[
        Path | None, typer.Option(help="The pack's folder; the TLS pack in use by default.")
    ] = None,
    slides: SlidesOption = None,
    config: ConfigOption = None,
) -> None:
    """Score a pack against labels. Of an index.csv, only the test split is used."""
    from appliance.domain.settings import load_settings
    from appliance.inference.packs import Pack, Task, find_pack
    from appliance.training.evaluation import evaluate_pack

    settings = load_settings(config)
    chosen = Pack.open(pack) if pack else find_pack(Task.TLS, settings.models)
    with progress_bars() as progress:
        figures = evaluate_pack(chosen, labels, slides, settings, progress)
    print_figures(figures)


@app.command()
def embeddings(
    results: Annotated[list[Path], typer.Argument(help="Folders that `analyze` or `serve` wrote.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The CSV file to write.")],
) -> None:
    """Export each TLS's embedding, for clustering."""
    from appliance.reports.embeddings import write_embeddings
    from appliance.reports.folder import read_summary

    print(f"{write_embeddings([read_summary(folder) for folder in results], out)} TLS written.")
