"""The ways in which the service turns a request down."""

from appliance.domain.errors import InputError, TryLaterError


class NotFoundError(InputError):
    """There is no such slide, case or file."""


class ConflictError(InputError):
    """The request does not fit the state that the slide or its report is in now."""


class ForbiddenError(InputError):
    """The account's role does not allow it."""


class DiskFullError(TryLaterError):
    """The data folder is down to its reserve."""

    def __init__(self) -> None:
        super().__init__("The disk is nearly full.")


class UnavailableError(TryLaterError):
    """A peer did not answer, or asked us to come back."""

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class RejectedError(InputError):
    """A peer said no. Its reason may name the patient, so it is stored and never logged."""
