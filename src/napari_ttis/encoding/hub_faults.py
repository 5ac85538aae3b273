"""Telling why the hub gave no file, from the errors that its client and the libraries chain."""

from collections.abc import Iterator
from enum import Enum, auto
from http import HTTPStatus


class HubFault(Enum):
    OFFLINE = auto()
    UNREACHABLE = auto()
    BUSY = auto()
    GATED = auto()
    NO_ACCESS = auto()
    NO_MODEL = auto()
    NO_FILE = auto()


# By name, since the client's versions rest on different HTTP libraries. Subclasses come first.
_BY_CLASS = {
    "OfflineModeIsEnabled": HubFault.OFFLINE,
    "GatedRepoError": HubFault.GATED,
    "RepositoryNotFoundError": HubFault.NO_MODEL,
    "RevisionNotFoundError": HubFault.NO_MODEL,
    "ConnectionError": HubFault.UNREACHABLE,
    "TimeoutError": HubFault.UNREACHABLE,
    "Timeout": HubFault.UNREACHABLE,
    "TransportError": HubFault.UNREACHABLE,
    "ChunkedEncodingError": HubFault.UNREACHABLE,
    "FileMetadataError": HubFault.UNREACHABLE,  # something else answered, such as a proxy
}
_BY_STATUS: dict[int, HubFault] = {
    HTTPStatus.UNAUTHORIZED: HubFault.NO_ACCESS,
    HTTPStatus.FORBIDDEN: HubFault.NO_ACCESS,
    HTTPStatus.NOT_FOUND: HubFault.NO_FILE,
    HTTPStatus.PROXY_AUTHENTICATION_REQUIRED: HubFault.UNREACHABLE,
    HTTPStatus.REQUEST_TIMEOUT: HubFault.BUSY,
    HTTPStatus.TOO_MANY_REQUESTS: HubFault.BUSY,
    **dict.fromkeys(range(500, 600), HubFault.BUSY),
}


def hub_fault(error: BaseException) -> HubFault | None:
    """Find the hub's part in an error, if it has one."""
    for link in _chain(error):
        classes = {kind.__name__ for kind in type(link).__mro__}
        for name, fault in _BY_CLASS.items():
            if name in classes:
                return fault
        status = getattr(getattr(link, "response", None), "status_code", None)
        if status in _BY_STATUS:
            return _BY_STATUS[status]
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
