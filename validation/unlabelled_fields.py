"""Cut tissue out of real slides, on which a teacher instructs the cell network.

The 40x lung biopsy and the colon with a follicle are left out, so that repeatability can be
measured on slides that the network has never seen.
"""

import numpy as np
from PIL import Image

from appliance.analysis.tiling import Crew
from appliance.analysis.tissue import survey_slide
from appliance.domain.maps import MAP_UM
from appliance.slides.opening import open_slide
from validation.data import BUILD, DATA

UM_PER_PX, FIELD_PX = 0.5, 512
FIELDS_PER_SLIDE = {
    "lung-squamous-20x": 60,
    "kidney-aggregates": 20,
    "colon-aggregates": 20,
    "lymph-node-carbon": 10,
}


def main():
    out, random = BUILD / "unlabelled-fields", np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    for name, count in FIELDS_PER_SLIDE.items():
        with open_slide(DATA / "slides" / name) as slide:
            tissue, view = survey_slide(slide, Crew()).tissue, slide.view(UM_PER_PX)
            boxes = [
                box
                for box in view.bounds.split(FIELD_PX)
                if box.area == FIELD_PX**2
                and tissue[box.reduced(round(MAP_UM / UM_PER_PX)).slices].mean() > 0.5
            ]
            for number in random.permutation(len(boxes))[:count]:
                Image.fromarray(view.read(boxes[number])).save(out / f"{name}-{number}.png")
    for field in sorted((DATA / "fields").glob("*.jpg")):
        with Image.open(field) as image:
            image.crop((400, 400, 400 + FIELD_PX, 400 + FIELD_PX)).save(out / f"{field.stem}.png")


if __name__ == "__main__":
    main()
