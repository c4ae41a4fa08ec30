"""The application that holds every route, with the gate before them."""

import secrets
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import literal, select
from starlette.middleware.sessions import SessionMiddleware

import appliance
from appliance.domain.errors import InputError, TryLaterError
from appliance.service.errors import ConflictError, ForbiddenError, NotFoundError
from appliance.service.runtime.running import Service
from appliance.web import api, cases, fhir, sign_in, stow
from appliance.web.context import Served
from appliance.web.gate import Gate, is_secure
from appliance.web.oidc import oidc_router

STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 400,
    RequestValidationError: 400,
    TryLaterError: 503,
    OSError: 503,
}

health = APIRouter()


@health.get("/health")
async def alive() -> dict[str, str]:
    """The process ends when any part of it fails, so an answer means that all are running."""
    return {"status": "alive"}


@health.get("/ready")
def ready(service: Served) -> JSONResponse:
    """The database and the data folder answer. A full disk leaves reports open to sign."""
    try:
        with service.site.database.reading() as session:
            session.execute(select(literal(1)))
        service.site.layout.reports.stat()
    except (TryLaterError, OSError):
        return JSONResponse({"status": "not ready"}, 503)
    return JSONResponse({"status": "ready"})


def web_app(service: Service, lifespan: Any = None) -> FastAPI:
    settings = service.site.settings
    app = FastAPI(
        title="LymphLens",
        version=appliance.__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,  # Its page loads scripts from the internet.
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.service = service
    for router in (health, sign_in.router, api.router, cases.router, stow.router, fhir.router):
        app.include_router(router)
    if settings.oidc.url:
        app.include_router(oidc_router(settings.oidc, settings.web.url))
        app.add_middleware(
            SessionMiddleware,
            secret_key=secrets.token_hex(32),
            session_cookie="lymphlens_oidc",
            max_age=600,
            path="/sign-in/oidc",
            https_only=is_secure(settings.web),
        )
    for kind in STATUSES:
        app.add_exception_handler(kind, _answer)
    app.add_middleware(Gate, sessions=service.sessions, web=settings.web)
    return app


def _answer(request: Request, error: Exception) -> JSONResponse:
    status = next(s for kind, s in STATUSES.items() if isinstance(error, kind))
    message = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    elif isinstance(error, OSError):
        message = f"A file could not be read or written: {error.strerror}."
    headers = {"Retry-After": "30"} if status == 503 else None
    if request.scope["path"].startswith("/fhir/"):
        return fhir.FhirResponse(fhir.operation_outcome(message, status), status, headers)
    return JSONResponse({"error": message}, status, headers)
