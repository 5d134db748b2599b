"""A colleague with no compiler gets Horovod and DeepSpeed from a lock, through real servers.

nginx and SeaweedFS must be on PATH; conda-forge has both.
"""

import contextlib
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest
import s3fs

from tests.support.stores import certificate, push
from tests.support.world import wait_until

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not all(map(shutil.which, ("nginx", "weed"))), reason="no nginx or weed"),
]
NGINX = """
    daemon off; master_process off; user root root; pid nginx.pid; events {{}}
    http {{
        access_log off; types {{ text/html html; }} default_type application/octet-stream;
        client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
        uwsgi_temp_path .; scgi_temp_path .;
        server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate {0}; ssl_certificate_key {1}; root {root};
        }}
    }}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(world, port, *argv):
    with (world.folder / f"{argv[0]}.log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, argv)), cwd=world.folder, env=world.env, stdout=log, stderr=log
        )
    try:
        wait_until(lambda: is_listening(port))
        yield
    finally:
        server.kill()
        server.wait()


@contextlib.contextmanager
def nginx(world):
    """Yield where to push, where to read, and the variables that a user needs."""
    port, files, root = free_port(), certificate(world), world.folder / "store"
    settings = world.write("nginx.conf", NGINX.format(*files, port=port, root=root))
    authorities = world.env.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    trusted = world.write("trusted.pem", Path(authorities).read_text() + files[0].read_text())
    with running(world, port, "nginx", "-p", world.folder, "-c", settings, "-e", "stderr"):
        yield (
            root,
            f"https://127.0.0.1:{port}",
            dict.fromkeys(("PIP_CERT", "REQUESTS_CA_BUNDLE"), trusted),
        )


@contextlib.contextmanager
def seaweed(world):
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    flags = [f"-{part}.port={port}" for part, port in ports.items()]
    flags += [f"-{part}.port.grpc={free_port()}" for part in ports]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=200"]
    flags += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    endpoint = f"http://127.0.0.1:{ports['s3']}"
    keys = {"AWS_ACCESS_KEY_ID": "team", "AWS_SECRET_ACCESS_KEY": "loopback-only"}
    world.env |= keys
    with running(world, ports["s3"], "weed", "server", "-s3", "-dir=.", *flags):
        s3fs.S3FileSystem(key="team", secret="loopback-only", endpoint_url=endpoint).mkdir("team")
        yield "s3://team/wheels", "s3://team/wheels", {**keys, "AWS_ENDPOINT_URL": endpoint}


@pytest.fixture(scope="module")
def builder(new_world):
    world = new_world()
    world.run("install", "horovod", "deepspeed")
    return world


@pytest.mark.parametrize("server", [nginx, seaweed])
def test_a_colleague_with_no_compiler_is_proven_from_a_lock(builder, with_torch, server):
    user = with_torch
    user.env["INSTALLKIT_CACHE"] = str(user.cache)
    user.env["PATH"] = user.path_without("gcc", "g++", "c++", "cc", "clang", "cmake")
    with server(builder) as (destination, store, variables):
        push(builder, destination, env=variables)
        builder.run("lock", "--store", store, env=variables)
        started = time.monotonic()
        lock = builder.folder / "pylock.toml"
        result = user.run("install", "-r", lock, "--store", store, env=variables)
        print(f"{server.__name__}: {time.monotonic() - started:.0f} s")
    for package in ("horovod", "deepspeed"):
        assert set(result.proofs(package).values()) == {"ok"}
    assert result.ids("warning") == []
