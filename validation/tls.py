"""Leave one slide out at a time, and score TLS against the model-labelled outlines.

Beside the network stands a bare density threshold with the published criteria. Fields that may come
from one slide are left out together.
"""

import sys
from operator import attrgetter

import cv2
import numpy as np
import torch
from joblib import Parallel, delayed

from appliance.analysis.shapes import outlines
from appliance.domain.maps import MAP_UM
from appliance.domain.regions import Aggregate, RegionKind
from appliance.domain.settings import load_settings
from appliance.domain.thresholds import Thresholds
from appliance.inference.manifests import TrainingData
from appliance.inference.network import Network
from appliance.training.annotations import read_annotated
from appliance.training.loop import Schedule
from appliance.training.tally import Tally
from appliance.training.tls.examples import load_examples
from appliance.training.tls.recipe import train_tls
from appliance.training.tls.scoring import Scored, match, pixel_figures
from validation.data import BUILD, DATA, LABELS
from validation.intervals import tally_interval
from validation.targets import report

STEPS = 1200
SMOOTHING_UM = 24.0
DENSITIES_PER_UM2 = np.arange(0.004, 0.0201, 0.001)
CRITERIA = Thresholds()
ATLAS = TrainingData(credit="Pathology Atlas, Balci; model-labelled outlines", terms="MIT")


def by_density(example, per_um2):
    lymphocytes = example.lymphocytes
    density = cv2.GaussianBlur(lymphocytes.counts.astype(np.float32), (0, 0), SMOOTHING_UM / MAP_UM)
    shapes = outlines(density >= per_um2 * MAP_UM**2)
    passed = [s for s in shapes if lymphocytes.meets_criteria(Aggregate(s, (), 1), CRITERIA)]
    return match(passed, example.drawn(RegionKind.TLS), example.drawn(RegionKind.IGNORE))


def fold(examples, group):
    """The left-out slides' scores, and their tallies under each method."""
    torch.set_num_threads(1)
    training = [each for each in examples if each.group != group]
    pack = train_tls(
        training, BUILD / "tls-folds" / group, Schedule(STEPS), "fold", ATLAS, CRITERIA
    )
    fitted = max(
        DENSITIES_PER_UM2, key=lambda d: sum((by_density(e, d) for e in training), Tally()).f1
    )
    scored = [Scored.of(each, Network.load(pack)) for each in examples if each.group == group]
    tls, centres = zip(*(each.tallies(CRITERIA) for each in scored), strict=True)
    tallies = {
        "network": tls,
        "published density": [
            by_density(each.example, CRITERIA.min_tls_per_um2) for each in scored
        ],
        "fitted density": [by_density(each.example, fitted) for each in scored],
        "germinal centres": centres,
    }
    return scored, {method: sum(own, Tally()) for method, own in tallies.items()}


def main():
    settings = load_settings()
    examples = load_examples(read_annotated(LABELS / "regions.csv", DATA), settings)
    groups = list(dict.fromkeys(each.group for each in examples))
    folds = Parallel(settings.threads)(delayed(fold)(examples, group) for group in groups)
    rows = {group: tallies for group, (_, tallies) in zip(groups, folds, strict=True)}
    methods = list(rows[groups[0]])
    rows["all"] = {
        method: sum((row[method] for row in rows.values()), Tally()) for method in methods
    }
    print("Matched / found / labelled")
    for group, row in rows.items():
        print(
            f"{group:<18}", *(f"{m}: {t.matched}/{t.found}/{t.labelled}  " for m, t in row.items())
        )

    figures = {f"{method} F1": tally.f1 for method, tally in rows["all"].items()}
    figures |= pixel_figures([each for scored, _ in folds for each in scored])
    drawn = [
        (each, Aggregate(shape, tuple(each.drawn(RegionKind.GERMINAL_CENTRE)), 1))
        for each in examples
        for shape in each.drawn(RegionKind.TLS)
    ]
    figures["outlines that meet the criteria"] = np.mean(
        [e.lymphocytes.meets_criteria(a, CRITERIA) for e, a in drawn]
    )
    figures["their least lymphocytes per mm²"] = min(
        1e6 * e.lymphocytes.within(a)[1] for e, a in drawn
    )
    rival = max(figures["published density F1"], figures["fitted density F1"])
    figures["lead over density"] = figures["network F1"] - rival
    intervals = {
        f"{method} F1": tally_interval([rows[group][method] for group in groups], attrgetter("f1"))
        for method in methods
    }
    sys.exit(report(figures, {"network F1": 0.70, "lead over density": 0.001}, None, intervals))


if __name__ == "__main__":
    main()
