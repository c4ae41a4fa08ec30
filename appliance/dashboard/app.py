"""The web front: one ASGI application."""

import streamlit as st
from starlette.middleware import Middleware
from starlette.types import ASGIApp
from streamlit.web.bootstrap import load_config_options

from appliance.dashboard.gate import HOSTS, Gate
from appliance.dashboard.markup import STYLE
from appliance.dashboard.slide_page import show_slide
from appliance.dashboard.worklist import show_worklist
from appliance.domain.result import DISCLAIMER
from appliance.service.running import LOOPBACK, Service

OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "server.address": LOOPBACK,
    "server.allowedHosts": HOSTS,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.base": "light",
    "theme.primaryColor": "#0f6e84",
}


def create_app(service: Service) -> ASGIApp:
    load_config_options(OPTIONS | {"server.port": service.settings.port})

    def page() -> None:
        st.set_page_config(page_title="LymphLens", layout="wide")
        st.html(STYLE)
        if slide_id := st.query_params.get("slide"):
            show_slide(service, slide_id)
        else:
            show_worklist(service.store)
        st.caption(DISCLAIMER)

    return st.App(page, middleware=[Middleware(Gate)])
