"""HTTP with pip's settings, and failures sorted into those that a retry can cure and those that it cannot."""

from __future__ import annotations

import base64
import contextlib
import http.client
import netrc
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO

from installkit.model.errors import StepError, failure
from installkit.model.findings import Finding

_SLOWEST_BYTES_PER_SECOND = 1000  # a drip never trips a socket's timeout


class NotFound(Exception):
    pass


def network_failure(url: str, detail: str, status: int = 0) -> StepError:
    if status in (401, 403):
        remedy = "Check the credentials in pip's index URL or in ~/.netrc."
        return failure(
            Finding(
                "index-unauthorized",
                "error",
                f"{url} refused access (HTTP {status})",
                [detail],
                remedy,
            )
        )
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        remedy = "Set PIP_CERT to your site's certificate bundle."
        return failure(
            Finding(
                "index-certificate",
                "error",
                f"The certificate of {url} is not trusted",
                [detail],
                remedy,
            )
        )
    remedy = "Check the connection and the proxy, or work offline with --offline --wheelhouse DIR."
    finding = Finding("network-timeout", "error", f"Could not fetch {url}", [detail], remedy)
    return failure(finding, transient=status in (0, 408, 429) or status >= 500)


class Network:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._logins: dict[str, str] = {}  # by host: an index's files need the index's credentials
        try:
            self._timeout = float(settings.get("timeout") or settings.get("default-timeout") or 15)
        except ValueError:
            self._timeout = 15

    def copy(
        self, url: str, sink: BinaryIO, on_progress: Callable[[int], object] = lambda _: None
    ) -> str:
        """Write the body to `sink`, and return the URL that it came from after redirects."""
        with self._open(url) as response:
            count, window_count, window_start = 0, 0, time.monotonic()
            while block := self._read(url, response):
                sink.write(block)
                count += len(block)
                on_progress(count)
                if (elapsed := time.monotonic() - window_start) > self._timeout:
                    if count - window_count < elapsed * _SLOWEST_BYTES_PER_SECOND:
                        raise network_failure(url, "the download stalled")
                    window_count, window_start = count, time.monotonic()
            if response.length:
                raise network_failure(url, f"the connection closed {response.length} bytes early")
            return str(response.url)

    @staticmethod
    def _read(url: str, response: http.client.HTTPResponse) -> bytes:
        try:
            return response.read1(1 << 18)
        except (OSError, http.client.HTTPException) as error:
            raise network_failure(url, repr(error)) from error

    @contextlib.contextmanager
    def _open(self, url: str) -> Iterator[http.client.HTTPResponse]:
        try:
            response = self._request(url)
        except urllib.error.HTTPError as error:
            if error.code in (404, 410):
                raise NotFound(url) from error
            raise network_failure(url, f"HTTP {error.code} {error.reason}", error.code) from error
        except (OSError, http.client.HTTPException) as error:
            raise network_failure(
                url, str(getattr(error, "reason", None) or repr(error))
            ) from error
        except ValueError as error:
            raise network_failure(url, str(error), 400) from error
        with response:
            yield response

    def _request(self, url: str) -> http.client.HTTPResponse:
        parts = urllib.parse.urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        if login:
            self._logins[host] = urllib.parse.unquote(login if ":" in login else f"{login}:")
        request = urllib.request.Request(parts._replace(netloc=host, fragment="").geturl())
        request.add_header(
            "Accept", "application/vnd.pypi.simple.v1+json, text/html;q=0.5, */*;q=0.1"
        )
        request.add_header("User-Agent", "installkit")
        if login := self._logins.get(host) or _netrc_login(parts.hostname or ""):
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login.encode()).decode()}"
            )
        proxy = self._settings.get("proxy")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None),
            urllib.request.HTTPSHandler(
                context=self._tls(host) if parts.scheme == "https" else None
            ),
        )
        response: http.client.HTTPResponse = opener.open(request, timeout=self._timeout)
        return response

    def _tls(self, host: str) -> ssl.SSLContext:
        bundle = (
            self._settings.get("cert")
            or os.environ.get("REQUESTS_CA_BUNDLE")
            or os.environ.get("CURL_CA_BUNDLE")
        )
        context = ssl.create_default_context(cafile=bundle)
        if {host, host.partition(":")[0]} & set(self._settings.get("trusted-host", "").split()):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if client := self._settings.get("client-cert"):
            context.load_cert_chain(client)
        return context


def _netrc_login(host: str) -> str:
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return f"{found[0]}:{found[2]}"
    return ""
