"""The settings by which the service meets the hospital's other systems."""

from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    PositiveFloat,
    SecretStr,
    model_validator,
)

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _web_address(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
        raise ValueError("it must be an http:// or https:// address, without a query")
    if parts.username:
        raise ValueError("a user name or password does not belong in the address")
    return url.rstrip("/")


def _network(text: str) -> str:
    return str(ip_network(text.strip(), strict=False))


def _sender(text: str) -> str:
    title, _, network = text.strip().partition("@")
    return f"{title}@{_network(network)}" if network else title


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _pairs(value: Any) -> Any:
    return tuple(value.items()) if isinstance(value, dict) else value


def _keyword(name: str) -> str:
    from pydicom.datadict import keyword_dict

    wanted = name.replace(" ", "").replace("_", "").lower()
    if not (known := [each for each in keyword_dict if each and each.lower() == wanted]):
        raise ValueError(f"{name} is no DICOM keyword")
    return known[0]


Port: TypeAlias = Annotated[int, Field(ge=1, le=65535)]
Url: TypeAlias = Annotated[str, AfterValidator(_web_address)]
AeTitle: TypeAlias = Annotated[str, Field(pattern=r"^[ -\[\]-~]{1,16}$")]
Names: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Fields: TypeAlias = Annotated[
    tuple[tuple[Annotated[str, AfterValidator(_keyword)], str], ...], BeforeValidator(_pairs)
]
Rules: TypeAlias = Annotated[
    tuple[Annotated[Fields, Field(min_length=1)], ...], BeforeValidator(_listed)
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class _Identified(Section):
    certificate: FilePath | None = None
    """Our certificate with its chain, as PEM. With it, the port speaks TLS only."""
    key: FilePath | None = None
    """Its private key, unless the certificate's file holds it."""


class Web(_Identified):
    """Beyond loopback it needs `url`, and either `certificate` or `proxies`."""

    url: Url | None = None
    """The address that people and machines use. Requests for any other host are refused."""
    proxies: Annotated[
        tuple[Annotated[str, AfterValidator(_network)], ...], BeforeValidator(_listed)
    ] = ()
    """The addresses or networks of the proxies that end TLS. Nobody else is then served."""
    idle_minutes: PositiveFloat = 30.0
    """A session without a click for this long ends."""
    session_hours: PositiveFloat = 12.0
    """Any session ends after this."""

    def is_proxy(self, address: str) -> bool:
        return any(ip_address(address) in ip_network(each) for each in self.proxies)


class Listener(_Identified):
    """The DICOM listener."""

    host: str = LOOPBACK
    """The address that it binds."""
    ae_title: AeTitle = "LYMPHLENS"
    """Ours, as receiver and as sender."""
    senders: Annotated[
        tuple[Annotated[str, AfterValidator(_sender)], ...], BeforeValidator(_listed)
    ] = ()
    """Who may send, as `TITLE@address`, `*@10.1.2.0/24` or `TITLE`. Required beyond loopback."""
    ca: FilePath | None = None
    """With it, a sender must show a certificate from this authority."""
    max_instance_gb: PositiveFloat = 64.0
    """A larger instance is refused, by whatever way it comes."""

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not self.senders and not is_loopback(self.host):
            raise ValueError("a listener beyond loopback needs a list of `senders`")
        if self.ca and not self.certificate:
            raise ValueError("`ca` needs `certificate`")
        return self

    def allows(self, title: str, address: str) -> bool:
        return not self.senders or any(
            fnmatchcase(title, pattern) and (not net or ip_address(address) in ip_network(net))
            for pattern, _, net in (sender.partition("@") for sender in self.senders)
        )


class Routing(Section):
    """A rule is a table of DICOM keywords and patterns, all of which must match."""

    analyse: Rules = ()
    """With any here, only a slide that matches one is analysed."""
    skip: Rules = ()
    """A slide that matches one is not analysed, whatever `analyse` says."""
    urgent: Rules = (
        (("RequestedProcedurePriority", "STAT"),),
        (("RequestedProcedurePriority", "HIGH"),),
    )
    """A slide that matches one goes first. By default, a priority of STAT or HIGH."""


class Peer(Section):
    url: Url | None = None
    """The base address."""
    ca: FilePath | None = None
    """A private authority's certificate, trusted in place of the public ones."""
    plain_http: bool = False
    """Allows an `http://` address beyond loopback, which exposes patients and credentials."""

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        for url in filter(None, (self.url, getattr(self, "token_url", None))):
            parts = urlsplit(url)
            if parts.scheme == "http" and not (
                self.plain_http or is_loopback(parts.hostname or "")
            ):
                raise ValueError("an address beyond loopback must be https://, or set `plain_http`")
        return self


class FhirServer(Peer):
    """The hospital's FHIR R4 server."""

    token: SecretStr | None = None
    """A fixed bearer token."""
    client_id: str | None = None
    """For SMART backend services, with `private_key` and `token_url`."""
    private_key: FilePath | None = None
    """An RSA or P-384 key, as PEM."""
    key_id: str | None = None
    """Its `kid` in the key set that the server has. By default, its RFC 7638 thumbprint."""
    token_url: Url | None = None
    """The server's token endpoint."""
    scope: str = "system/*.read system/*.write"
    """What the token is asked for."""
    look_up: bool = True
    """Look up the patient, the order and the histology before a report can be signed."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        smart = (self.client_id, self.private_key, self.token_url)
        if any(smart) and not all(smart):
            raise ValueError("SMART needs `client_id`, `private_key` and `token_url`")
        return self


class Pacs(Peer):
    """A PACS, by DICOMweb at `url` or by C-STORE at `host`."""

    token: SecretStr | None = None
    """A fixed bearer token."""
    user: str | None = None
    """With `password`, for HTTP basic authentication."""
    password: SecretStr | None = None
    """See `user`."""
    host: str | None = None
    """With it, our objects go by C-STORE; otherwise by STOW-RS. With `ca`, over TLS."""
    port: Port = 104
    """The port of `host`."""
    ae_title: AeTitle = "ANY-SCP"
    """The title that is called."""
    send: bool = True
    """Send our objects to it."""
    pull: bool = False
    """Fetch the slides that appear in it."""
    pull_seconds: PositiveFloat = 30.0
    """How often it is asked. A PACS that is slow to answer is asked less often."""
    backlog_days: Annotated[float, Field(ge=0, le=50_000)] = 7.0
    """Of the slides that it holds at first contact, those of older studies are passed over."""
    query: Fields = ()
    """More QIDO-RS keys that a series must match, such as `{ BodyPartExamined = "LUNG" }`."""

    @model_validator(mode="after")
    def _can_pull(self) -> Self:
        if self.pull and not self.url:
            raise ValueError("`pull` needs `url`")
        return self


class OpenId(Peer):
    """An OpenID Connect provider; `url` is its issuer. Someone in none of the groups is refused."""

    client_id: str = "lymphlens"
    """Register it with the redirect address `/sign-in/oidc/callback`."""
    client_secret: SecretStr | None = None
    """None for a public client."""
    scope: str = "openid profile"
    """What the ID token is asked for."""
    groups_claim: str = "groups"
    """The claim of the ID token that lists a person's groups."""
    viewers: Names = ()
    """The groups whose members may look."""
    pathologists: Names = ()
    """The groups whose members may correct and sign."""
    administrators: Names = ()
    """The groups whose members run the appliance."""
