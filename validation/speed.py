"""Time `analyze` and `features`, as ratios to InstanSeg's network and to each other in one run."""

import importlib.util
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import appliance
from appliance.analysis.cells import find_cells
from appliance.analysis.pipeline import Analyser
from appliance.analysis.slide_features import slide_features
from appliance.analysis.tiling import Crew
from appliance.analysis.tissue import survey_slide
from appliance.domain.feature_options import Family, FeatureOptions
from appliance.domain.settings import load_settings
from appliance.domain.slide import Clinical
from appliance.inference.manifests import Task
from appliance.inference.network import CPU, open_session
from appliance.reports.folder import read_result, write_result
from appliance.reports.parquet import write_cells
from appliance.slides.opening import open_slide
from appliance.training.freeze import export
from validation.data import BUILD, DATA
from validation.mosaic import mosaic
from validation.targets import report

SETTINGS = load_settings(device="cpu")
OUT = BUILD / "speed"
TILE_PX = 512
MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A small process stands between, since a forked child starts with its parent's peak memory."""


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def instanseg_s_per_mm2():
    """Its default U-Net, untrained, with no reading, overlap or post-processing, on every core."""
    package = Path(importlib.util.find_spec("instanseg").origin).parent
    spec = importlib.util.spec_from_file_location(
        "unet", package / "utils/models/InstanSeg_UNet.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    tile = torch.rand(1, 3, TILE_PX, TILE_PX)
    export(module.InstanSeg_UNet(3, [[2, 2, 1]]), {"x": tile}, ["y"], OUT / "instanseg.onnx", ())
    session, tiles = open_session((OUT / "instanseg.onnx").read_bytes(), CPU), 4 * SETTINGS.threads
    with ThreadPoolExecutor(SETTINGS.threads) as pool:
        runs = [
            timed(
                lambda: list(pool.map(session.run, [None] * tiles, [{"x": tile.numpy()}] * tiles))
            )
            for _ in range(2)
        ]
    return min(runs) / (tiles * (TILE_PX * 0.5 / 1000) ** 2)


def command(*arguments):
    """Seconds and peak gigabytes, start-up and every output included."""
    start = time.perf_counter()
    kilobytes = subprocess.check_output(
        [
            sys.executable,
            "-S",
            "-c",
            MEASURING,
            sys.executable,
            "-m",
            "appliance",
            *map(str, arguments),
        ]
    )
    return time.perf_counter() - start, int(kilobytes) / 1e6


def whole_command(name, slide, baseline):
    seconds, gigabytes = command("analyze", slide, "--out", OUT / name, "--device", "cpu")
    area = read_result(OUT / name).measurements["tissue_area"].value
    figures = {
        "mm²": area,
        "seconds": seconds,
        "peak GB": gigabytes,
        "times InstanSeg": baseline * area / seconds,
    }
    return {f"{name}: {figure}": value for figure, value in figures.items()}


def shares(path):
    """In one warm process: what regions and quality add to the cells alone, and the features."""
    analyser, crew = Analyser(SETTINGS), Crew(SETTINGS.threads)

    def cells_alone():
        with open_slide(path) as slide:
            cells = find_cells(
                slide, survey_slide(slide, crew).tissue, analyser.networks[Task.CELLS], crew
            )
        write_cells(cells, OUT / "cells.parquet")

    def everything():
        with open_slide(path) as slide:
            write_result(analyser.analyse(slide, Clinical()), OUT / "warm")

    alone, whole = np.min([(timed(cells_alone), timed(everything)) for _ in range(2)], axis=0)
    result, figures = (
        read_result(OUT / "warm"),
        {"seconds in Python": whole, "added by regions and quality": whole / alone - 1},
    )
    for name, options in (
        ("features", FeatureOptions()),
        ("features on all tiles", FeatureOptions(all_tiles=True)),
    ):
        seconds = min(
            timed(lambda o=options: slide_features(result, list(Family), o, crew)) for _ in range(2)
        )
        figures[f"{name} over analysis"] = seconds / whole
    return figures


def main():
    print(f"LymphLens {appliance.__version__} on {SETTINGS.threads} cores")
    slides = {
        "biopsy 40x": DATA / "slides" / "lung-squamous-40x",
        "small 20x": mosaic("20x", 9),
        "large 20x": mosaic("20x", 19),
        "resection 40x": mosaic("40x", 12),
    }
    figures = {"InstanSeg, seconds per mm²": (baseline := instanseg_s_per_mm2())}
    figures["--help, seconds"] = min(command("--help")[0] for _ in range(3))
    for name, slide in slides.items():
        figures |= whole_command(name, slide, baseline)
    for name in ("biopsy 40x", "small 20x"):
        figures |= {f"{name}: {figure}": value for figure, value in shares(slides[name]).items()}
    at_least = {f"{name}: times InstanSeg": 30 for name in list(slides)[1:]}
    at_most = {"small 20x: added by regions and quality": 0.3}
    at_most |= {f"{name}: features over analysis": 2 for name in ("biopsy 40x", "small 20x")}
    sys.exit(report(figures, at_least, at_most))


if __name__ == "__main__":
    main()
