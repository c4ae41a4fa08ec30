"""One run of a page: who is looking, and how their requests are answered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import streamlit as st
from pydantic import ValidationError

from appliance.dashboard.components import reload_page
from appliance.domain.errors import LymphLensError
from appliance.service.access.roles import Permission, Principal
from appliance.service.review import steering
from appliance.service.running import Service
from appliance.service.web.gate import SESSION_COOKIE

PROBLEM = "problem"


@dataclass(frozen=True)
class Visit:
    service: Service
    pages: dict[str, Any] = field(default_factory=dict)

    def who(self, is_active: bool = False) -> Principal:
        """Asked anew each time, since a page's connection outlasts its session."""
        who = self.service.sessions.principal(st.context.cookies.get(SESSION_COOKIE, ""), is_active)
        if who is None or who.must_change_password or not who.may(Permission.VIEW):
            _leave()
        return who

    def go(self, page: str, **query: str) -> NoReturn:
        st.switch_page(self.pages[page], query_params=query)

    def follow(self, click: tuple[str, str] | None) -> None:
        if click is None:
            return
        action, slide_id = click
        if action == "open":
            self.go("case", slide=slide_id)
        with answering():
            steer = steering.hurry if action == "hurry" else steering.retry
            steer(self.service.site, slide_id, self.who(is_active=True))
        st.rerun()


@contextmanager
def answering() -> Iterator[None]:
    """Keeps a refusal for the next run of the page to show."""
    try:
        yield
    except LymphLensError as error:
        st.session_state[PROBLEM] = str(error)
    except ValidationError as error:
        st.session_state[PROBLEM] = f"That was not saved: {error.errors()[0]['msg']}."
    except OSError as error:
        st.session_state[PROBLEM] = f"That was not saved: {error.strerror}."


def pending_problem() -> str | None:
    return st.session_state.pop(PROBLEM, None)


def _leave() -> NoReturn:
    """Takes the patient off the screen; the gate then asks to sign in."""
    reload_page()
    st.stop()
