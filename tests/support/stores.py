"""A team: someone who builds and pushes, a store, and colleagues who have nothing yet."""

import contextlib
import functools
import http.server
import json
import shutil
import sys
import threading

import pytest

from tests.support.world import World

UV = [sys.executable, "-m", "uv", "--no-python-downloads"]


def colleague(world, name="colleague"):
    """Return a world with its own venv, home and cache, and the same packages on offer."""
    other = World(world.folder / name)
    own = {variable: other.env[variable] for variable in ("HOME", "INSTALLKIT_CACHE")}
    other.env = {**world.env, **own}
    return other


def push(world, store, code=0, **options):
    result = world.cli("cache", "push", store, "--json", **options)
    assert result.code == code, result
    return result


def manifests_in(store):
    return [json.loads(path.read_text()) for path in store.glob("wheels/*/manifest.json")]


def wheel_in(store):
    (wheel,) = store.glob("wheels/*/*/*.whl")
    return wheel


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, tls=None):
    """Yield the URL of a static server for this folder."""
    handler = functools.partial(_Files, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


def certificate(world):
    """Return the paths of a new certificate for 127.0.0.1, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    paths = world.home / "cert.pem", world.folder / "key.pem"
    made = world.call(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-out", paths[0], "-keyout", paths[1]),
    )
    assert made.returncode == 0, made.stderr
    return paths
