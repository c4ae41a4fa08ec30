import json
import shutil

import pytest

from appliance.domain.choices import Device
from appliance.domain.errors import InputError, TryLaterError
from appliance.inference import network
from appliance.inference.network import CPU, Network
from appliance.inference.packs import MANIFEST, SHIPPED, Task, find_pack


@pytest.fixture
def site(tmp_path):
    shutil.copytree(SHIPPED / "tls", tmp_path / "tls")
    return tmp_path


def test_a_sites_pack_replaces_only_the_shipped_one_of_its_task(site):
    assert find_pack(Task.TLS, site).folder == site / "tls"
    assert find_pack(Task.CELLS, site).folder == SHIPPED / "cells"


def test_changed_weights_are_not_loaded(site):
    with (site / "tls" / "tls.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(InputError, match="does not match"):
        Network.load(find_pack(Task.TLS, site))


def test_a_manifest_cannot_point_outside_its_pack(site):
    manifest = json.loads((site / "tls" / MANIFEST).read_text())
    manifest["graph"]["file"] = "../other.onnx"
    (site / "tls" / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"graph\.file"):
        find_pack(Task.TLS, site)


def test_a_pack_in_the_wrong_folder_is_refused(site):
    (site / "tls").rename(site / "cells")
    with pytest.raises(InputError, match="not for cells"):
        find_pack(Task.CELLS, site)


@pytest.fixture
def cuda_moves_to_the_cpu(monkeypatch):
    """A GPU without its libraries: ONNX Runtime is asked for CUDA and quietly gives the CPU."""
    real = network.open_session
    monkeypatch.setattr(network, "has_gpu", lambda: True)
    monkeypatch.setattr(network, "open_session", lambda graph, provider: real(graph, CPU))


@pytest.mark.usefixtures("cuda_moves_to_the_cpu")
def test_the_record_names_what_ran_not_what_was_asked_for():
    pack = find_pack(Task.CELLS)
    used = Network.load(pack, Device.AUTO).used
    assert (used.provider, used.sha256) == (CPU, pack.manifest.cpu_graph.sha256)


@pytest.mark.usefixtures("cuda_moves_to_the_cpu")
def test_cuda_fails_loudly_when_it_does_not_work():
    with pytest.raises(TryLaterError, match="CUDA"):
        Network.load(find_pack(Task.CELLS), Device.CUDA)


@pytest.mark.parametrize("task", Task)
def test_each_shipped_pack_has_a_card_with_its_terms(task):
    pack = find_pack(task)
    card = (pack.folder / "README.md").read_text()
    assert pack.manifest.training_data
    assert all(data.terms in card for data in pack.manifest.training_data)
