"""Everything that a site can set: one immutable object."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from appliance.domain.choices import Device
from appliance.domain.errors import InputError
from appliance.domain.feature_options import FeatureOptions
from appliance.domain.thresholds import Thresholds

Port: TypeAlias = Annotated[int, Field(ge=1, le=65535)]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LYMPHLENS_",
        env_nested_delimiter="__",
        frozen=True,
        use_attribute_docstrings=True,
    )

    device: Device = Device.AUTO
    """`auto` takes CUDA when it works; `cuda` fails without it."""
    threads: PositiveInt = Field(default_factory=_cores)
    """Tiles worked on at once. The default is one per core."""
    models: Path = Field(default_factory=lambda: user_data_path("lymphlens") / "models")
    """Where the site's own packs are installed. On Linux, `~/.local/share/lymphlens/models`."""
    data: Path = Path("lymphlens-data")
    """Where the service keeps its inbox, database and reports."""
    port: Port = 8501
    """The dashboard's port, on loopback."""
    metrics_port: Port = 9464
    """The port of `/metrics`, on loopback."""
    settle_seconds: PositiveFloat = 3.0
    """How long a slide's files must stay unchanged before it is opened."""
    rescan_seconds: PositiveFloat = 5.0
    """How often the inbox is looked through, for shares that send no file events."""
    deadline_seconds: PositiveFloat = 3600.0
    """An analysis that takes longer is taken to hang, and is stopped."""
    patient_id_system: str | None = None
    """The FHIR identifier system of the patient ids in slide headers."""
    accession_system: str | None = None
    """The FHIR identifier system of accession numbers."""
    thresholds: Thresholds = Thresholds()
    features: FeatureOptions = FeatureOptions()


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Flags win over `LYMPHLENS_*` variables, which win over the TOML file."""
    try:
        stated = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise InputError(f"The settings file cannot be read: {error}.") from error
    given = {name: value for name, value in flags.items() if value is not None}
    variables = EnvSettingsSource(Settings)()
    try:
        return Settings(**_merged(_merged(stated, variables), given))
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"Setting {'.'.join(map(str, first['loc']))}: {problem}.") from error


def _merged(weak: Any, strong: Any) -> Any:
    if not (isinstance(weak, dict) and isinstance(strong, dict)):
        return strong
    return weak | {name: _merged(weak.get(name), value) for name, value in strong.items()}
