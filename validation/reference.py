"""Write the parts of the docs that the code already states: measurements, settings and codes."""

import json

from appliance.domain.feature_options import FeatureOptions
from appliance.domain.measurements import CATALOGUE
from appliance.domain.settings import Settings
from appliance.domain.thresholds import Thresholds
from appliance.reports.fhir.codes import code_system
from validation.data import ROOT

MEASUREMENTS_HEADING = "## Measurements\n\n| name | unit | definition |\n| --- | --- | --- |\n"
SETTINGS_INTRODUCTION = """# Settings

Flags win over `LYMPHLENS_*` variables, which win over the TOML file named by `--config` or
`LYMPHLENS_CONFIG`. An unknown name in the file is an error. Each result records its thresholds.

```toml
device = "cpu"   # or LYMPHLENS_DEVICE=cpu

[thresholds]
margin_um = 400  # or LYMPHLENS_THRESHOLDS__MARGIN_UM=400
```
"""


def default(field):
    return "" if field.default_factory or field.default is None else str(field.default).lower()


def settings_table(model):
    rows = [
        f"| `{name}` | {default(field)} | {field.description} |\n"
        for name, field in model.model_fields.items()
        if field.description
    ]
    return "\n| name | default | meaning |\n| --- | --- | --- |\n" + "".join(rows)


def pages():
    analysis = (ROOT / "docs" / "analysis.md").read_text("utf-8").partition("## Measurements")[0]
    measurements = "".join(
        f"| `{d.name}` | {d.unit.symbol} | {d.meaning} |\n" for d in CATALOGUE.values()
    )
    return {
        "analysis.md": analysis + MEASUREMENTS_HEADING + measurements,
        "settings.md": SETTINGS_INTRODUCTION
        + settings_table(Settings)
        + f"\n## `[thresholds]`\n\n{Thresholds.__doc__}\n{settings_table(Thresholds)}"
        + f"\n## `[features]`\n{settings_table(FeatureOptions)}",
        "CodeSystem.json": json.dumps(code_system(), indent=1, ensure_ascii=False) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (ROOT / "docs" / name).write_text(text, "utf-8")
