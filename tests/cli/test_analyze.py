import json
import shutil
import subprocess
import sys

import pydicom
import pytest
from PIL import Image

from appliance.inference.network import has_gpu


def lymphlens(*arguments):
    command = [sys.executable, "-m", "appliance", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_plain_image_with_its_scale(tmp_path, small_rgb):
    Image.fromarray(small_rgb).save(tmp_path / "field.png")
    run = lymphlens(
        "analyze",
        tmp_path / "field.png",
        "--mpp",
        0.5,
        "--out",
        tmp_path / "out",
        "--histology",
        "LUSC",
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert "Lymphocytes" in run.stdout
    assert (
        json.loads((tmp_path / "out" / "result.json").read_text())["clinical"]["histology"]
        == "lusc"
    )


def copied(data, folder):
    shutil.copytree(data / "slides" / "lung-squamous-20x", folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return sorted(folder.iterdir())


def truncated(data, folder):
    first = copied(data, folder)[0]
    first.write_bytes(first.read_bytes()[:2_000_000])
    return folder


def without_last_part(data, folder):
    copied(data, folder)[1].unlink()
    return folder


def without_spacing(data, folder):
    for file in copied(data, folder):
        dataset = pydicom.dcmread(file)
        del dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        dataset.save_as(file)
    return folder


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (truncated, "truncated"),
        (without_last_part, "incomplete"),
        (without_spacing, "no pixel spacing"),
        ("other-writers/single-files/ct_image.dcm", "CT Image"),
        ("other-writers/single-files/sm_annotations.dcm", "Annotations"),
        ("other-writers/single-files/test_wsi.dcm", "only a label"),
        ("other-writers/3dhistech-fluorescence", "fluorescence"),
        ("slides/not-he-immunostain", "not H&E"),
    ],
)
def test_status_3_and_one_sentence_that_names_the_cause(data, tmp_path, source, cause):
    slide = source(data, tmp_path / "slide") if callable(source) else data / source
    run = lymphlens("analyze", slide, "--out", tmp_path / "out")
    (sentence,) = run.stderr.splitlines()
    assert (run.returncode, run.stdout) == (3, "")
    assert cause in sentence
    assert ". " not in sentence
    assert not (tmp_path / "out" / "fhir.json").exists()


@pytest.mark.parametrize(
    "arguments", [["nowhere"], [".", "--histology", "guess"], [".", "--config", "nowhere"]]
)
def test_wrong_usage_is_status_2(tmp_path, arguments):
    run = lymphlens("analyze", *arguments, "--out", tmp_path)
    assert run.returncode == 2
    assert "Traceback" not in run.stderr


def test_device_cuda_runs_on_cuda_or_fails(synthetic_slide, tmp_path):
    run = lymphlens("analyze", synthetic_slide, "--out", tmp_path, "--device", "cuda")
    if run.returncode == 0:
        assert has_gpu()
        assert "CPUExecutionProvider" not in (tmp_path / "result.json").read_text()
    else:
        assert (run.returncode, "CUDA" in run.stderr) == (1, True)


def test_help_loads_no_heavy_library():
    code = "import sys, appliance.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "pydantic", "rich", "torch"} & set(loaded)
