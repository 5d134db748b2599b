"""A bare Debian root made by debootstrap, and enough of a Dockerfile's meaning to build in one."""

import json
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

NEEDS_DEBOOTSTRAP = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("debootstrap"), reason="needs root and debootstrap"
)
MOUNTS = "mount -t proc proc $0/proc && mount --rbind /dev $0/dev && mount --rbind /sys $0/sys"


def bootstrap(suite, folder):
    subprocess.run(["debootstrap", "--variant=minbase", suite, folder], check=True)
    # The way to the registries is this machine's, as it is for a container engine.
    shutil.copy("/etc/resolv.conf", folder / "etc/resolv.conf")
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "etc/site-certificates.pem")
    (folder / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    return folder


class Image:
    def __init__(self, base, folder):
        subprocess.run(["cp", "-a", base, folder], check=True)
        self.root, self.user, self.entry_point = folder, "root", []
        self.env = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        self.env |= dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE"), "/etc/site-certificates.pem")
        ways = re.compile(r"(?i)(https?|no)_proxy|PIP_INDEX_URL")
        self.env |= {name: text for name, text in os.environ.items() if ways.fullmatch(name)}

    def run(self, *argv):
        home = "/root" if self.user == "root" else f"/home/{self.user}"
        inside = f'{MOUNTS} && exec chroot --userspec={self.user}:{self.user} $0 "$@"'
        return subprocess.run(
            ["unshare", "--mount", "sh", "-c", inside, self.root, *argv],
            env={**self.env, "HOME": home},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def copy_in(self, source, destination):
        subprocess.run(["cp", "-a", source, f"{self.root}{destination}"], check=True)


def build(dockerfile, context, folder):
    """Carry out each instruction, and return the last image. Any other instruction is an error."""
    stages, bases, image = {}, {}, None
    for line in filter(None, dockerfile.replace("\\\n", " ").splitlines()):
        instruction, _, rest = line.partition(" ")
        words = rest.split()
        if instruction == "FROM":
            suite = re.fullmatch(r"debian:(\w+)-slim", words[0])[1]
            if suite not in bases:
                bases[suite] = bootstrap(suite, folder / suite)
            image = stages[words[-1]] = Image(bases[suite], folder / f"stage{len(stages)}")
        elif instruction == "RUN":
            process = image.run("sh", "-c", rest)
            print(process.stdout[-3000:])
            assert process.returncode == 0, line
        elif instruction == "COPY":
            is_staged = words[0].startswith("--from=")
            origin = stages[words[0].removeprefix("--from=")].root if is_staged else context
            image.copy_in(Path(origin, words[-2].lstrip("/")), words[-1])
        elif instruction == "ENV":
            name, _, value = rest.partition("=")
            image.env[name] = value.replace(f"${name}", image.env.get(name, ""))
        elif instruction == "USER":
            image.user = rest
        else:
            assert instruction == "ENTRYPOINT", line
            image.entry_point = json.loads(rest)
    return image
