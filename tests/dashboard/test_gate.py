import asyncio

import pytest

from appliance.dashboard.gate import Gate


@pytest.mark.parametrize("kind", ["http", "websocket"])
@pytest.mark.parametrize(
    ("headers", "passes"),
    [
        ({"host": "127.0.0.1:8501"}, True),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, True),
        ({"host": "rebound.example:8501"}, False),
        ({"host": "127.0.0.1:8501", "origin": "https://elsewhere.example"}, False),
        ({"host": "localhost:8501", "origin": "http://localhost:3000"}, False),
        ({}, False),
    ],
)
def test_only_the_dashboards_own_pages_reach_it(kind, headers, passes):
    reached = []

    async def app(scope, receive, send):
        reached.append(scope)

    async def ignore(*_):
        pass

    scope = {"type": kind, "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
    asyncio.run(Gate(app)(scope, ignore, ignore))
    assert bool(reached) == passes
