"""Joining a scheduler that someone else runs."""

import ipaddress
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import urlsplit

import psutil
from distributed import Client, Security

from pipeline.errors import ClusterError, UsageError, require_file
from pipeline.execution.configuration import without_tls
from pipeline.execution.connection import Connection
from pipeline.execution.interrupts import uninterrupted
from pipeline.execution.settings import ClusterSettings, TlsSettings

_DEFAULT_PORT = 8786
_CONNECT_SECONDS = 10
# Others will go on using these workers, so it is better that a task ends than is interrupted.
_GRACE_SECONDS = 5


@contextmanager
def join_scheduler(address: str, settings: ClusterSettings) -> Iterator[Connection]:
    scheme, host, port = _parse(address, "tls" if settings.tls else "tcp")
    address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    if scheme == "tls":
        security = _credentials(address, settings.tls)
    elif settings.tls:
        raise UsageError(f"{address} would not use the certificates in `tls`; start it with tls://")
    elif settings.unencrypted or _is_this_machine(host):
        security = without_tls()
    else:
        raise UsageError(
            f"{address} would carry genotypes over the network in the clear; "
            "use tls://, or set `unencrypted: true` in `cluster:`"
        )
    timeout = min(settings.patience, _CONNECT_SECONDS)
    connect = partial(Client, address, timeout=timeout, security=security, set_as_default=False)
    with ExitStack() as stack:
        try:
            client = stack.enter_context(uninterrupted(connect))
        except OSError as error:
            raise ClusterError(_diagnose(address, host, port, error)) from error
        served = "dashboard" in client.scheduler_info().get("services", {})
        yield Connection(
            client,
            client.dashboard_link if served else "",
            lambda: f"start some with `dask worker {address}`",
            _GRACE_SECONDS,
        )


def _parse(address: str, default_scheme: str) -> tuple[str, str, int]:
    wrong = UsageError(f"{address!r} is not a scheduler's address; write it as tls://HOST:PORT")
    try:
        parts = urlsplit(address if "://" in address else f"{default_scheme}://{address}")
        port = parts.port or _DEFAULT_PORT
    except ValueError as error:
        raise wrong from error
    if parts.scheme not in ("tcp", "tls") or not parts.hostname:
        raise wrong
    return parts.scheme, parts.hostname, port


def _credentials(address: str, tls: TlsSettings | None) -> Security:
    """The certificates in the settings or, failing those, in Dask's own configuration."""
    files = (
        {"tls_ca_file": tls.ca_file, "tls_client_cert": tls.cert, "tls_client_key": tls.key}
        if tls
        else {}
    )
    for path in files.values():
        require_file(path, "check `tls` in `cluster:`")
    security = Security(require_encryption=True, **{key: str(path) for key, path in files.items()})
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UsageError(
            f"the certificate for {address} cannot be used ({error.strerror}); "
            "`ca_file`, `cert` and `key` must be readable PEM files, and the key the certificate's"
        ) from error
    if not context:
        raise UsageError(f"{address} needs a client certificate; add `tls` to `cluster:`")
    return security


def _is_this_machine(host: str) -> bool:
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"no machine is named {host}; check the scheduler's address") from error
    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    return all(address in own or ipaddress.ip_address(address).is_loopback for address in found)


def _diagnose(address: str, host: str, port: int, error: BaseException) -> str:
    """Why connecting failed. Dask reports most causes alike, as a timeout or a closed stream."""
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return f"no scheduler answers at {address}; start it, or check the address"
    if address.startswith("tcp"):
        return f"{address} refused the connection; if the scheduler uses TLS, use tls:// and `tls`"
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        reason = error.__cause__.verify_message
        return f"the certificate of {address} is not trusted ({reason}); check `ca_file`"
    return f"{address} refused our certificate, or does not use TLS; check `cert` and its expiry"
