"""A few steps on drawn tissue: enough to show that each command makes a pack that runs."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from PIL import Image
from scipy.spatial import KDTree
from torch.nn import functional

import appliance
from appliance.domain.errors import InputError
from appliance.inference.network import CPU, open_session
from appliance.training.augment import smooth_noise
from appliance.training.cells.batches import CENTRE_SIGMA_PX, Batches
from appliance.training.cells.copies import Copies
from appliance.training.cells.fit import distil, fit_network, steady
from appliance.training.cells.frozen import FrozenCellNetwork
from appliance.training.cells.labels import _index, load_images, load_unlabelled
from appliance.training.cells.network import CellNetwork, find_nuclei, weigh_by_peak
from appliance.training.cells.recipe import OUTPUTS
from appliance.training.freeze import export
from appliance.training.loop import Schedule, optimise
from appliance.training.tally import Tally
from appliance.training.tls.scoring import match
from testkit.command import run


@pytest.fixture(scope="module")
def labels(drawing, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("labels"), []
    for number, split in enumerate(["train", "test", "train", "train", "train"]):
        corner = np.array([1800 + 256 * number, 1300])
        Image.fromarray(drawing.rgb[1300:1556, corner[0] : corner[0] + 256]).save(
            folder / f"{number}.jpg"
        )
        inside = ((drawing.xy >= corner) & (drawing.xy < corner + 256)).all(axis=1)
        x, y = (drawing.xy[inside] - corner).T
        pd.DataFrame({"X": x, "Y": y, "Class": drawing.kind[inside]}).to_csv(
            folder / f"{number}.csv", sep=";"
        )
        rows.append((f"{number}.jpg", split, f"patient {number}"))
    pd.DataFrame(rows, columns=["image", "split", "group"]).to_csv(
        folder / "index.csv", index=False
    )
    return folder


def test_a_sites_labels_give_a_cell_pack_that_can_be_scored_and_activated(
    labels, tmp_path, small_rgb
):
    run("train", "cells", labels, "--out", tmp_path / "pack", "--steps", 100, "--version", "own")
    scores = dict(
        line.rsplit(maxsplit=1)
        for line in run("models", "evaluate", labels, "--pack", tmp_path / "pack").splitlines()
    )
    assert float(scores["site nucleus F1"]) > 0.7
    shipped = appliance.detect_cells(small_rgb, 0.5)
    run("models", "activate", tmp_path / "pack")
    assert not np.array_equal(appliance.detect_cells(small_rgb, 0.5).xy, shipped.xy)
    assert str(tmp_path.parent).encode() not in (tmp_path / "pack" / "cells.onnx").read_bytes()


def test_a_teacher_instructs_a_deeper_network_on_unlabelled_images(labels, tmp_path, monkeypatch):
    """The teacher starts from random weights, so that the test downloads nothing."""
    monkeypatch.setattr("appliance.training.resnet.ResNet.start_from_imagenet", lambda _: None)
    images = load_images([labels], ["train"])[:1]
    network = fit_network(images, schedule := Schedule(3, 0, tmp_path / "run.pt"))
    before = {name: value.clone() for name, value in network.state_dict().items()}
    distil(network, images, unlabelled := load_unlabelled(labels)[:1], schedule)
    assert set(before) < set(network.state_dict())
    assert not torch.equal(before["centres.weight"], network.centres.weight)
    before = network.centres.weight.clone()
    steady(network, [*images, *unlabelled], schedule)
    assert not torch.equal(before, network.centres.weight)
    assert all(value.isfinite().all() for value in network.state_dict().values())
    assert {path.name for path in tmp_path.iterdir()} == {
        "run.pt",
        "run.teacher.pt",
        "run.pupil.pt",
        "run.steady.pt",
        "run.strict.pt",
    }


def test_a_teachers_map_stays_on_its_nuclei_in_any_crop(labels):
    """Or the network would be taught to find nuclei beside themselves."""
    image = load_images([labels], ["train"])[0]
    points = np.moveaxis(np.mgrid[:128, :128][::-1], 0, 2) * 2 + 0.5
    peaks = 255 * np.exp(-0.5 * (KDTree(image.xy).query(points)[0] / CENTRE_SIGMA_PX) ** 2)
    taught = replace(image, taught=np.dstack([peaks] * 7).astype(np.uint8))
    batch = Batches([taught]).draw(np.random.default_rng(0))
    known = batch.centres_known[:, 0]
    assert np.corrcoef(batch.taught[..., 0][known], batch.centres[:, 0][known])[0, 1] > 0.98


@pytest.mark.parametrize("seed", range(5))
def test_a_copy_is_compared_with_its_crop_place_by_place(seed):
    """Or the network would be taught to give each nucleus its neighbour's answer."""
    random = np.random.default_rng(seed)
    crops = torch.tensor(np.stack([128 + 40 * smooth_noise(random, 96, 8) for _ in range(6)]))
    rgb = crops.clamp(0, 255).byte()[..., None].repeat(1, 1, 1, 3)
    copies = Copies.of(rgb, random, restaining=0)
    own, copied = (functional.avg_pool2d(x[:, None, ..., 1].float(), 2) for x in (rgb, copies.rgb))
    aligned, shared = copies.aligned(copied, margin_px=4)
    assert shared.float().mean() > 0.6
    assert (own - copied)[shared].abs().mean() > 20
    assert (own - aligned)[shared].abs().mean() < 2.5


def test_the_frozen_graph_gives_the_answers_of_the_network(labels, tmp_path):
    torch.manual_seed(0)
    network, image = CellNetwork().eval(), load_images([labels], ["train"])[0].rgb
    rgb, threshold = torch.tensor(np.stack([image[:96], image[-96:]])), torch.tensor(0.001)
    example = {"rgb": rgb[:, :64, :80].contiguous(), "threshold": threshold}
    export(FrozenCellNetwork(network), example, OUTPUTS, tmp_path / "cells.onnx")
    session = open_session((tmp_path / "cells.onnx").read_bytes(), CPU)
    found = session.run(
        ["image", "xy", "kind"], {"rgb": rgb.numpy(), "threshold": threshold.numpy()}
    )
    with torch.no_grad():
        centres, pyramid = network(rgb)
        index, xy, peak, _ = find_nuclei(centres, threshold)
        kind = weigh_by_peak(network.describe(pyramid, index, xy).kind_logits, peak).softmax(1)
    distance, nearest = KDTree(np.column_stack(found[:2])).query(np.column_stack([index, xy]))
    same = distance < 0.05
    assert same.mean() > 0.98
    np.testing.assert_allclose(found[2][nearest[same]], kind[same], rtol=1e-3)


def test_a_resumed_run_equals_one_that_never_stopped(labels, tmp_path, monkeypatch):
    monkeypatch.setattr("appliance.training.loop.CHECKPOINT_EVERY", 2)
    images, schedule = load_images([labels], ["train"]), Schedule(4, 7, tmp_path / "run.pt")

    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_network(images, schedule, stop)
    resumed, whole = (fit_network(images, each).state_dict() for each in (schedule, Schedule(4, 7)))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    with pytest.raises(InputError, match="another network"):
        optimise(torch.nn.Linear(1, 1), None, schedule, 1.0)


def test_no_patient_is_in_two_splits_and_sources_can_be_chosen(data):
    rows = pd.DataFrame([row.model_dump() for row in _index(data / "nuclei")])
    assert (rows.groupby("group").split.nunique() == 1).all()
    assert {image.source_name for image in load_images([data / "nuclei"], ["val"], ["consep"])} == {
        "consep"
    }


def annotate(folder, slide, outline, name):
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(outline),
        "properties": {"classification": {"name": name}},
    }
    (folder / "slide.geojson").write_text(json.dumps([feature]))
    (folder / "slides.csv").write_text(f"slide,annotations\n{slide},slide.geojson\n")
    return folder / "slides.csv"


def test_qupath_outlines_train_and_score_a_tls_pack(
    synthetic_slide, drawing, tmp_path, monkeypatch
):
    monkeypatch.setattr("appliance.training.tls.recipe.VALIDATION_SCENES", 8)
    table = annotate(tmp_path, synthetic_slide, drawing.follicle, "tls")
    run("train", "tls", table, "--out", tmp_path / "pack", "--steps", 60)
    for pack in ("tls", tmp_path / "pack"):
        scores = dict(
            line.rsplit(maxsplit=1)
            for line in run("models", "evaluate", table, "--pack", pack).splitlines()
        )
        assert float(scores["pixel AUROC"]) > 0.9
        assert "specificity at 99% sensitivity" in scores
    with pytest.raises(InputError, match="'TSL'"):
        run("models", "evaluate", annotate(tmp_path, synthetic_slide, drawing.follicle, "TSL"))


def test_embeddings_are_exported_per_tls(synthetic_slide, tmp_path):
    run("analyze", synthetic_slide, "--out", tmp_path / "result")
    run("models", "embeddings", tmp_path / "result", "--out", tmp_path / "tls.csv")
    table = pd.read_csv(tmp_path / "tls.csv")
    assert table.shape == (1, 36)
    assert table.iloc[0, 4:].astype(float).std() > 0


def test_masks_train_a_compartment_pack(drawing, tmp_path, monkeypatch):
    """From random weights, so that the test downloads nothing."""
    monkeypatch.setattr(
        "appliance.training.resnet.ResNet.start_from_imagenet",
        lambda _: None,
    )
    rgb = drawing.rgb[800:2000:2, 800:2000:2]
    Image.fromarray(rgb).save(tmp_path / "tissue.jpg")
    Image.fromarray(np.where(rgb[..., 1] < 150, 1, 2).astype(np.uint8)).save(
        tmp_path / "tissue.png"
    )
    (tmp_path / "index.csv").write_text("image,split,mpp\ntissue.jpg,train,1\ntissue.jpg,test,1\n")
    run("train", "compartments", tmp_path, "--out", tmp_path / "pack", "--steps", 5)
    assert "stroma Dice" in run("models", "evaluate", tmp_path, "--pack", tmp_path / "pack")


def test_objects_match_by_half_overlap_and_only_once():
    left, right = shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)
    assert match([shapely.box(5, 0, 15, 10)], [left]) == Tally(1, 1, 1)
    assert match([shapely.box(6, 0, 15, 10)], [left]) == Tally(0, 1, 1)
    assert match([shapely.box(0, 0, 30, 10)], [left, right]) == Tally(1, 1, 2)
    assert match([left, right], [left], ignored=[right]) == Tally(1, 1, 1)
