"""The local server behind `trialrun view`."""

import ipaddress
import socket
import socketserver
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

from trialrun.commands.reports.results import ReportExecution
from trialrun.commands.reports.site import Response, Site, response
from trialrun_core import TrialrunError


class LocalServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, answer: Callable[[str, str], Response], host: str, port: int) -> None:
        """`answer` takes a request's target, and its `If-None-Match`."""
        self._answer = answer
        self._host = host.strip("[]").lower()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((self._host, port), _Handler)
        except (OSError, UnicodeError) as error:
            raise TrialrunError(
                f"cannot listen on {host} port {port}: {error}; choose another --host or --port"
            ) from None
        self._address = ipaddress.ip_address(str(self.server_address[0]))

    @property
    def local_only(self) -> bool:
        return self._address.is_loopback

    @property
    def url(self) -> str:
        host = "localhost" if self._address.is_unspecified else self._host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"

    def allows(self, host_header: str) -> bool:
        """Refusing other names stops a web page that points its own name at this machine."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            if "@" in host_header or not name:
                return False
            if name in ("localhost", self._host):
                return True
            return ipaddress.ip_address(name).is_loopback or not self.local_only
        except ValueError:
            return False


class ReportServer(LocalServer):
    """Bound once made. Port 0 takes a free one. Call `serve_forever`, and close it after."""

    def __init__(self, execution: ReportExecution, host: str = "127.0.0.1", port: int = 0) -> None:
        self.site = Site(execution)
        super().__init__(lambda target, _: self.site.get(target.partition("?")[0]), host, port)


class _Handler(BaseHTTPRequestHandler):
    server: LocalServer
    timeout = 60

    def do_GET(self) -> None:
        if self.server.allows(self.headers.get("Host", "")):
            answer = self.server._answer(self.path, self.headers.get("If-None-Match", ""))
        else:
            answer = response(403, b"This report is not served under that host name.\n")
        try:
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(answer.body)
        except ConnectionError:
            pass  # The browser moved on.

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
