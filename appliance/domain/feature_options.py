"""What decides the value of a feature. A predictor's pack records these."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field


class Family(StrEnum):
    """A feature's name is its family, its own name and a statistic, joined by dots."""

    DENTIL = "dentil"
    SPATIL = "spatil"
    GRAPH_ALL = "graph_all"
    GRAPH_LYMPHOCYTES = "graph_lymphocytes"
    GRAPH_OTHERS = "graph_others"
    HARALICK = "haralick"


class FeatureOptions(BaseModel):
    """How the papers' features are computed."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    all_tiles: bool = False
    """Use every tumour tile, not the most typical fifth."""
    min_tumour_share: float = Field(default=0.25, gt=0, le=1)
    """Of a tumour tile. A needle biopsy is hardly wider than a tile, so this is low."""
    min_nuclear_cover: float = Field(default=0.1, ge=0, le=1)
    """Of a texture patch's tissue. The paper has 0.15, but our outlines are tighter."""
    grouping_um: float = Field(default=50.0, gt=0, le=200)
    """The reach of DenTIL's grouping factor. It and the radii below are the authors' defaults."""
    spatil_um: float = Field(default=13.9, gt=0, le=50)
    """Cells this close are in one SpaTIL cluster."""
    orientation_um: float = Field(default=6.25, gt=0, le=50)
    """The radius of the graph in which orientations are compared."""
    cluster_um: float = Field(default=8.0, gt=0, le=50)
    """The radius of the cluster graph."""
    run_um: float = Field(default=9.7, gt=0, le=50)
    """The radius of the graph in which runs are counted."""
