"""One installation: its settings, its data folder and its database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from appliance.domain.errors import InputError
from appliance.domain.settings import Settings
from appliance.service.access.audit import Audit
from appliance.service.database import Database, database_url
from appliance.service.layout import Layout


@dataclass(frozen=True)
class Site:
    settings: Settings
    layout: Layout
    database: Database
    audit: Audit


def layout_of(settings: Settings) -> Layout:
    return Layout(settings.data.resolve(), settings.min_free_gb)


@contextmanager
def open_site(settings: Settings, must_exist: bool = False) -> Iterator[Site]:
    """Brings the database up to this release."""
    layout = layout_of(settings)
    if must_exist and not layout.private.is_dir():
        raise InputError(f"{layout.root} is no data folder of LymphLens; name one with --data.")
    layout.create()
    with Database(database_url(settings)) as database:
        yield Site(settings, layout, database.migrate(), Audit(database, layout.private))
