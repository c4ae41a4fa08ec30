"""Cut out the fields in which nearly all nuclei are of one kind, for `lymphlens train cells`.

No public nucleus labels show a lymph node or a squamous carcinoma, and a network that has seen
neither takes each for the other.
"""

import csv

from PIL import Image

from appliance.domain.geometry import Box
from appliance.slides.opening import open_slide
from validation.data import BUILD, DATA, LABELS

UM_PER_PX = 0.5


def main() -> None:
    out = BUILD / "uniform-fields"
    out.mkdir(parents=True, exist_ok=True)
    index = [("image", "source", "mostly")]
    for number, row in enumerate(_rows(LABELS / "uniform-fields.csv")):
        path = DATA / row["slide"]
        with open_slide(path, UM_PER_PX if path.is_file() else None) as slide:
            scale = slide.info.spacing.x_um / UM_PER_PX
            x, y, width, height = (
                round(int(row[k]) * scale) for k in ("left", "top", "width", "height")
            )
            rgb = slide.view(UM_PER_PX).read(Box(x, y, x + width, y + height))
        Image.fromarray(rgb).save(out / f"{number}.png")
        index.append(
            (f"{number}.png", "atlas_lung" if "lung" in path.name else "atlas", row["mostly"])
        )
    for row in _rows(DATA / "patches" / "index.csv"):
        if (row["split"], row["label"]) == ("train", "squamous"):
            index.append((str(DATA.resolve() / "patches" / row["image"]), "lc25000", "epithelial"))
    with (out / "index.csv").open("w", newline="") as file:
        csv.writer(file).writerows(index)


def _rows(path):
    return csv.DictReader(path.read_text().splitlines())


if __name__ == "__main__":
    main()
