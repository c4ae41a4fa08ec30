"""A pack says what it takes and gives, and a site's packs of format 1 still work."""

import io
import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

import appliance
from appliance.analysis.revising import revised
from appliance.domain.corrections import Corrections
from appliance.domain.errors import InputError
from appliance.inference.manifests import Task
from appliance.inference.network import Network
from appliance.inference.packs import MANIFEST, open_pack
from appliance.inference.registry import SHIPPED, Registry
from testkit.needs import program, require

RELEASE_WITH_FORMAT_1 = "3ae1a89"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The packs that release 0.3.0 shipped, as it wrote them."""
    command = [program("git"), "archive", RELEASE_WITH_FORMAT_1, "models"]
    archive = subprocess.run(command, cwd=SHIPPED.parent, capture_output=True)
    require(archive.returncode == 0, "this checkout lacks the history of release 0.3.0")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "models"


def changed(task, folder, change):
    shutil.copytree(SHIPPED / task, folder / task)
    manifest = json.loads((folder / task / MANIFEST).read_text())
    change(manifest)
    (folder / task / MANIFEST).write_text(json.dumps(manifest))
    return folder / task


@pytest.mark.parametrize(
    ("task", "change", "named"),
    [
        ("cells", lambda m: m["classes"].append("mast_cell"), "classes"),
        ("cells", lambda m: m["classes"].pop(), "4 classes"),
        ("cells", lambda m: m["context"]["tissue_classes"].reverse(), "tissue classes"),
        ("cells", lambda m: m["context"].update(evidence_channels=8), "8 input planes"),
        ("cells", lambda m: m.pop("classes"), "classes"),
        ("tls", lambda m: m["input"]["planes"].append("collagen"), "input planes"),
        ("tls", lambda m: m["input"]["planes"].pop(), "5 input planes"),
    ],
)
def test_a_pack_that_would_be_misread_is_refused(tmp_path, task, change, named):
    with pytest.raises(InputError, match=named):
        Network.load(open_pack(changed(task, tmp_path, change)))


@pytest.mark.parametrize("tasks", [["cells"], ["compartments"], ["tls"], list(Task)], ids=str)
def test_packs_of_format_1_still_analyse(
    released, site_models, synthetic_slide, synthetic_result, tasks
):
    for task in tasks:
        Registry(site_models).activate(open_pack(released / task))
    result = appliance.analyze(synthetic_slide)
    versions, shipped = ({m.task: m.version for m in r.models} for r in (result, synthetic_result))
    assert {task for task in Task if versions[task] != shipped[task]} == set(tasks)
    assert len(result.tls) == 1
    assert result.numbers()["epithelium_area"] == pytest.approx(
        synthetic_result.numbers()["epithelium_area"], rel=0.3
    )
    same_map = np.array_equal(result.maps.compartment, synthetic_result.maps.compartment)
    assert same_map == ("compartments" not in tasks)
    assert (result.measurements["plasma_cell_density"].value is None) == ("cells" in tasks)
    corrected, _ = revised(result, Corrections(rejected=(1,)), outlined=False)
    assert (corrected.measurements["plasma_cell_density"].value is None) == ("cells" in tasks)


def test_a_site_that_activated_a_shipped_pack_gets_its_successor(tmp_path):
    """Activating a shipped pack left no copy of it, so the upgrade takes it away."""
    (tmp_path / "active.txt").write_text("cells@3.0.0\ncompartments@1.0.0\n")
    assert Registry(tmp_path).network(Task.COMPARTMENTS).id == open_pack(SHIPPED / "cells").id
