"""A package index on loopback that can be told to misbehave."""

import contextlib
import hashlib
import http.server
import socket
import struct
import threading
import urllib.parse


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _body(self, path):
        folder = self.server.folder
        if path.startswith("/files/"):
            return (folder / path[7:]).read_bytes()
        *flavour, project = path.strip("/").split("/")[1:]
        files = folder.joinpath(*flavour).glob(f"{project}-*")
        links = [
            f"/files/{file.relative_to(folder)}"
            f"#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}"
            for file in files
        ]
        return "".join(f'<a href="{link}">{link}</a>' for link in links).encode()

    def do_GET(self):
        path = urllib.parse.unquote(self.path.partition("?")[0])
        self.server.requests.append((path, self.headers.get("Authorization")))
        fault = next(
            (
                faults.pop(0)
                for word, faults in self.server.faults.items()
                if word in path and faults
            ),
            None,
        )
        body = self._body(path)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif isinstance(fault, int) or not body:
            self.send_error(fault or 404)
        else:
            self.send_response(200)
            self.send_header(
                "Content-Type",
                "application/octet-stream" if path.startswith("/files/") else "text/html",
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self._send(body, fault)

    def _send(self, body, fault):
        with contextlib.suppress(OSError):
            if fault == "drip":
                for byte in body:
                    self.wfile.write(bytes([byte]))
                    if self.server.closing.wait(0.2):
                        return
            self.wfile.write(body[: len(body) // 2] if fault else body)
            if fault == "stall":
                self.server.closing.wait(60)


class LoopbackIndex(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.requests, self.closing = folder, [], threading.Event()
        self.faults = {}  # by a word of the path: what the next requests get
        self.url = f"http://127.0.0.1:{self.server_port}/simple"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a reset connection fails on our side too
