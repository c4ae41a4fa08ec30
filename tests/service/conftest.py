import pytest

from appliance.service.layout import Layout
from appliance.service.store import Store


@pytest.fixture
def layout(tmp_path):
    layout = Layout(tmp_path / "data")
    layout.create()
    return layout


@pytest.fixture
def store(layout):
    store = Store(layout.database("store"))
    yield store
    store.engine.dispose()
