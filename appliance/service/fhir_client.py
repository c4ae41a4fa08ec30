"""The hospital's FHIR server: its credentials, searches and transactions."""

import threading
import time
import uuid
from typing import Any

import httpx2
from joserfc import jwk, jwt
from joserfc.errors import JoseError

from appliance.domain.connections import FhirServer
from appliance.domain.errors import InputError
from appliance.reports.fhir.codes import Json
from appliance.service import peers
from appliance.service.errors import UnavailableError

NAME = "The FHIR server"
MEDIA_TYPE = "application/fhir+json"
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
ASSERTION_LIFE_S = 240
MOST_MATCHES = 100


class FhirClient:
    def __init__(self, server: FhirServer) -> None:
        self._server, self._http = server, peers.client(server, headers={"Accept": MEDIA_TYPE})
        self._key = _signing_key(server)
        self._token, self._expires, self._lock = "", 0.0, threading.Lock()

    def close(self) -> None:
        self._http.close()

    def check(self) -> None:
        self._ask("GET", "DiagnosticReport", params={"_count": 1, "_id": "lymphlens-selftest"})

    def search(self, kind: str, **parameters: str) -> list[Json]:
        """By POST, which keeps identifiers out of every access log on the way."""
        form = parameters | {"_count": str(MOST_MATCHES)}
        entries = self._ask("POST", f"{kind}/_search", data=form).get("entry", [])
        found = (entry.get("resource", {}) for entry in entries)
        return [resource for resource in found if resource.get("resourceType") == kind]

    def read(self, reference: str) -> Json | None:
        """None if it is not there, or not ours to read."""
        response = self._send("GET", reference)
        return None if response.status_code in (403, 404, 405, 410) else _content(response)

    def transact(self, bundle: bytes) -> None:
        headers = {"Content-Type": MEDIA_TYPE, "Prefer": "return=minimal"}
        answer = self._ask("POST", self._server.url or "", content=bundle, headers=headers)
        if answer.get("resourceType") != "Bundle":
            raise UnavailableError(f"{NAME} did not answer with a Bundle; check its address.")
        # A transaction is all or nothing, but some servers treat one as a batch.
        for response in (entry.get("response", {}) for entry in answer.get("entry", [])):
            if (status := str(response.get("status", ""))[:3]).isdecimal():
                peers.check(httpx2.Response(int(status)), NAME, _reason(response.get("outcome")))

    def _ask(self, method: str, url: str, **options: Any) -> Json:
        return _content(self._send(method, url, **options))

    def _send(self, method: str, url: str, **options: Any) -> httpx2.Response:
        request = self._http.build_request(method, url, **options)
        if token := self._bearer():
            request.headers["Authorization"] = f"Bearer {token}"
        with peers.reaching(NAME):
            response = self._http.send(request)
        if response.status_code == httpx2.codes.UNAUTHORIZED:
            self._expires = 0.0
        return response

    def _bearer(self) -> str | None:
        if self._key is None:
            return self._server.token.get_secret_value() if self._server.token else None
        with self._lock:
            if time.monotonic() >= self._expires:
                self._token, life_s = self._new_token(self._key)
                self._expires = time.monotonic() + 0.8 * life_s
            return self._token

    def _new_token(self, key: jwk.RSAKey | jwk.ECKey) -> tuple[str, float]:
        """SMART backend services: a short-lived assertion, signed by us, buys an access token."""
        server, algorithm = self._server, "RS384" if key.key_type == "RSA" else "ES384"
        header = {"alg": algorithm, "typ": "JWT", "kid": server.key_id or key.thumbprint()}
        claims = {
            "iss": server.client_id,
            "sub": server.client_id,
            "aud": server.token_url,
            "exp": int(time.time()) + ASSERTION_LIFE_S,
            "jti": uuid.uuid4().hex,
        }
        form = {
            "grant_type": "client_credentials",
            "scope": server.scope,
            "client_assertion_type": ASSERTION_TYPE,
            "client_assertion": jwt.encode(header, claims, key, [algorithm]),
        }
        with peers.reaching("The token endpoint"):
            response = self._http.post(
                server.token_url or "", data=form, headers={"Accept": "application/json"}
            )
        grant = _json(response)
        if not response.is_success or "access_token" not in grant:
            raise UnavailableError(
                f"The token endpoint answered {response.status_code}: {grant.get('error')}."
            )
        return grant["access_token"], float(grant.get("expires_in") or ASSERTION_LIFE_S)


def search_token(system: str | None, value: str) -> str:
    """With the characters that a search would read as operators escaped."""
    escaped = value.translate({ord(char): f"\\{char}" for char in "\\|,$"})
    return f"{system}|{escaped}" if system else escaped


def _signing_key(server: FhirServer) -> jwk.RSAKey | jwk.ECKey | None:
    if not server.private_key:
        return None
    try:
        key = jwk.import_key(server.private_key.read_bytes())
    except (JoseError, ValueError, TypeError):
        key = None
    is_p384 = isinstance(key, jwk.ECKey) and key.curve_name == "P-384"
    if (
        isinstance(key, jwk.RSAKey | jwk.ECKey)
        and key.is_private
        and (is_p384 or key.key_type == "RSA")
    ):
        return key
    raise InputError("Setting fhir.private_key: it must be a private RSA or P-384 key, as PEM.")


def _content(response: httpx2.Response) -> Json:
    content = _json(response)
    peers.check(response, NAME, _reason(content) or response.text)
    if not content:
        raise UnavailableError(f"{NAME} did not answer in FHIR; check its address.")
    return content


def _json(response: httpx2.Response) -> Json:
    try:
        content = response.json()
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _reason(outcome: Json | None) -> str:
    issues = outcome.get("issue", []) if outcome and "resourceType" in outcome else []
    texts = (each.get("diagnostics") or each.get("details", {}).get("text") for each in issues)
    return " ".join(filter(None, texts))
