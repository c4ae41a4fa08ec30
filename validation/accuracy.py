"""Score the shipped cell and compartment packs on the test splits, against their targets."""

import sys

import appliance
from appliance.domain.geometry import Spacing
from appliance.domain.settings import load_settings
from appliance.inference.packs import open_pack
from appliance.inference.registry import SHIPPED
from appliance.slides.opening import open_slide
from appliance.slides.synthetic.writing import write_series
from appliance.training.evaluation import evaluate_pack
from validation.data import BUILD, DATA
from validation.targets import report

AT_LEAST = {
    "brca_m2c lymphocyte F1": 0.63,
    "brca_m2c lymphocyte precision": 0.58,
    "brca_m2c nucleus F1": 0.84,
    "consep inflammatory F1": 0.70,
    "epithelium Dice": 0.80,
    "stroma Dice": 0.75,
}
AT_MOST = {"benign patches called tumour": 0.05}


def twenty_against_forty():
    """A real 40x scan that the cell network was not trained on, and the same stored at 20x."""
    original, halved = DATA / "slides" / "lung-squamous-40x", BUILD / "halved"
    with open_slide(original) as slide:
        view = slide.view(2 * slide.info.spacing.x_um)
        write_series(view.read(view.bounds), Spacing.square(view.um), halved)
    forty, twenty = (appliance.analyze(path).numbers() for path in (original, halved))
    return {
        f"{name}, 40x over 20x": forty[name] / twenty[name]
        for name in ("lymphocyte_count", "til_density")
    }


def main():
    figures = twenty_against_forty()
    for task, labels in (
        ("cells", "nuclei"),
        ("compartments", "regions"),
        ("compartments", "patches"),
    ):
        figures |= evaluate_pack(open_pack(SHIPPED / task), DATA / labels, None, load_settings())
    sys.exit(report(figures, AT_LEAST, AT_MOST))


if __name__ == "__main__":
    main()
