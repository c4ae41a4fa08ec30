"""The pages for signing in and out, and for changing a password."""

from functools import cache
from importlib.resources import files
from typing import Annotated, TypeAlias
from urllib.parse import unquote

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Template

from appliance.domain.errors import InputError
from appliance.domain.result import DISCLAIMER
from appliance.service.access.sessions import SHORTEST_PASSWORD, ThrottledError
from appliance.service.errors import ForbiddenError
from appliance.service.runtime.running import Service
from appliance.web.context import Served, Who
from appliance.web.gate import OWN_ACCOUNT, RETURN_COOKIE, SESSION_COOKIE, set_cookie

Typed: TypeAlias = Annotated[str, Form(max_length=1000)]

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
def ask_to_sign_in(service: Served) -> Response:
    return sign_in_page(service)


@router.post("/sign-in")
def sign_in(request: Request, service: Served, name: Typed = "", password: Typed = "") -> Response:
    try:
        token = service.sessions.sign_in(name, password, request.state.address)
    except InputError as error:
        return sign_in_page(service, error)
    return signed_in(request, service, token)


@router.get("/password")
def ask_for_password() -> Response:
    return _password_page()


@router.post("/password")
def change_password(
    request: Request, service: Served, who: Who, old: Typed = "", new: Typed = "", again: Typed = ""
) -> Response:
    try:
        if new != again:
            raise InputError("The two new passwords differ.")
        token = service.sessions.change_password(who.name, old, new, request.state.address)
    except InputError as error:
        return _password_page(error)
    return signed_in(request, service, token)


@router.post("/sign-out")
def sign_out(request: Request, service: Served, who: Who) -> Response:
    service.sessions.sign_out(request.state.token, who.name)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def signed_in(request: Request, service: Service, token: str) -> Response:
    """Back to where the person was going, if that is one of our own pages."""
    back = unquote(request.cookies.get(RETURN_COOKIE, "/"))
    is_own = back[:1] == "/" and back[1:2] not in ("/", "\\") and back.isprintable()
    response = RedirectResponse(back if is_own and back not in OWN_ACCOUNT else "/", 303)
    set_cookie(response, SESSION_COOKIE, token, service.site.settings.web)
    response.delete_cookie(RETURN_COOKIE)
    return response


def sign_in_page(service: Service, error: Exception | None = None) -> Response:
    return _page(
        error,
        title="Sign in",
        lead="The immune response on H&E slides of lung cancer.",
        action="/sign-in",
        fields=[
            ("name", "Name", "text", "username"),
            ("password", "Password", "password", "current-password"),
        ],
        single_sign_on=bool(service.site.settings.oidc.url),
    )


def _password_page(error: Exception | None = None) -> Response:
    return _page(
        error,
        title="Change password",
        lead=f"Choose a password of your own, of at least {SHORTEST_PASSWORD} characters.",
        action="/password",
        fields=[
            ("old", "Current password", "password", "current-password"),
            ("new", "New password", "password", "new-password"),
            ("again", "Repeat it", "password", "new-password"),
        ],
    )


def _page(error: Exception | None, **content: object) -> Response:
    statuses: dict[type, int] = {type(None): 200, ThrottledError: 429, ForbiddenError: 403}
    page = _template().render(content, error=error, disclaimer=DISCLAIMER)
    return HTMLResponse(page, statuses.get(type(error), 400))


@cache
def _template() -> Template:
    return Template((files(__package__) / "form.html").read_text("utf-8"), autoescape=True)
