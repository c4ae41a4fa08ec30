"""Score the shipped cell and compartment packs on the test splits, against their targets."""

import sys

from appliance.domain.settings import load_settings
from appliance.inference.packs import open_pack
from appliance.inference.registry import SHIPPED
from appliance.training.evaluation import evaluate_pack
from validation.data import DATA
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


def main():
    figures = {}
    for task, labels in (
        ("cells", "nuclei"),
        ("compartments", "regions"),
        ("compartments", "patches"),
    ):
        figures |= evaluate_pack(open_pack(SHIPPED / task), DATA / labels, None, load_settings())
    sys.exit(report(figures, AT_LEAST, AT_MOST))


if __name__ == "__main__":
    main()
