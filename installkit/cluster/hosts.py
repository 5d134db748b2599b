"""The hosts to check, and the command that reaches each: from a hostfile, or from Slurm."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from installkit.core.errors import RecipeError
from installkit.core.process.run import run
from installkit.core.records import dataclass
from installkit.core.text import decoded

_NAME = r"(?:\w[\w.-]*@)?(?:\w[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]+)"
_ENTRY = re.compile(rf"({_NAME})(?::([0-9]+))?((?:\s+[\w-]+\s*=\s*\S+)*)", re.ASCII)
_SLOT_KEYS = ("slots", "cpu", "count")
_OTHER_KEYS = ("max_slots", "max-slots", "slots_max", "slots-max", "port")
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ForwardX11=no")
_LOCAL_SHELL = ["sh", "-c"]
_SRUN_OPTIONS = (
    "--ntasks-per-node=1",
    "--overlap",
    "--mpi=none",
    "--cpu-bind=none",
    "--export=ALL",
)
# srun would apply these to our one task on a node, which is to have all that the job has there.
_SHARE_OF_THE_JOB = re.compile(
    r"S(LURM|RUN)_(GPUS|(GPUS|CPUS|TRES)_PER_TASK|NTASKS_PER_(GPU|TRES)|(GPU|TRES)_BIND)"
)


@dataclass(frozen=True)
class Remote:
    name: str
    shell: Sequence[str] = ()  # runs the one further argument as a shell command on that host
    slots: int = 0  # the most ranks; 0 for one on every free GPU
    python: str = ""
    under: Sequence[str] = ()  # a command, such as sudo, that runs the Python there
    address: str | None = None  # preferred, if the interface is ours to choose
    login: str = ""  # what ssh calls it; empty if it is reached in another way
    port: int = 0  # of its sshd, if one is stated

    @property
    def is_local(self) -> bool:
        return bool(self.login) and self.shell == _LOCAL_SHELL


def _text(path: Path) -> str:
    try:
        return decoded(path.read_bytes())
    except OSError as fault:
        raise RecipeError(f"cannot read {path}: {fault.strerror}") from None
    except UnicodeError:
        raise RecipeError(f"{path} is not UTF-8") from None


def _count(text: str, key: str, where: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,4}", text):
        raise RecipeError(f"{where}: {key} must be a number above 0, not '{text}'")
    return int(text)


def read_hostfile(path: Path, ssh: str) -> list[Remote]:
    """Read DeepSpeed's, Horovod's and Open MPI's forms.

    A host that is repeated adds its slots. Another user or another port makes another host.
    """
    slots_of: dict[tuple[str, int], int] = {}
    spellings: dict[str, str] = {}
    for number, line in enumerate(_text(path).splitlines(), 1):
        where, line = f"{path}:{number}", re.sub(r"\s", " ", line.partition("#")[0])
        for entry in filter(None, map(str.strip, line.split(","))):
            name, port, slots = _parse_entry(entry, where)
            machine = name.rpartition("@")[2]
            # DNS takes them for one machine, and ssh's configuration may take them for two.
            if (first := spellings.setdefault(machine.lower(), machine)) != machine:
                advice = "If they are one host, spell them alike."
                raise RecipeError(f"{where}: {machine} and {first} differ only in case. {advice}")
            if (name, port) in slots_of:
                slots = (slots or 1) + (slots_of[name, port] or 1)
            slots_of[name, port] = slots
    if not slots_of:
        raise RecipeError(f"{path} names no host")
    uses = Counter(name for name, _ in slots_of)
    hosts = []
    for (name, port), slots in slots_of.items():
        shown = f"[{name}]:{port}" if port and uses[name] > 1 else name  # as in known_hosts
        shell = _shell_for(name, ssh, port)
        hosts.append(Remote(shown, shell, slots, login=name, port=_port_in(shell)))
    return hosts


def lines_without_slots(path: Path) -> list[str]:
    """Return the lines that only we and mpirun can read: other launchers need `NAME slots=N`."""
    lines = (line.partition("#")[0].strip() for line in _text(path).splitlines())
    return [line for line in lines if line and not re.match(r"[^\s,]+\s+slots=[0-9]", line)]


def _parse_entry(entry: str, where: str) -> tuple[str, int, int]:
    """Return the name, the port and the slots. A number that is not stated is 0."""
    if not (found := _ENTRY.fullmatch(entry)):
        advice = "Write one host to a line, as `NAME slots=N`, `NAME:N` or `NAME`."
        raise RecipeError(f"{where}: '{entry[:60]}' is no host. {advice}")
    pairs = re.findall(r"([\w-]+)\s*=\s*(\S+)", found[3])
    if unknown := sorted({key for key, _ in pairs} - {*_SLOT_KEYS, *_OTHER_KEYS}):
        raise RecipeError(f"{where}: unknown key '{unknown[0]}'. Did you mean 'slots'?")
    ports = [value for key, value in pairs if key == "port"]
    slots = [value for key, value in [("slots", found[2]), *pairs] if key in _SLOT_KEYS and value]
    return found[1], _only_count(ports, "port", where), _only_count(slots, "slots", where)


def _only_count(stated: Sequence[str], key: str, where: str) -> int:
    counts = sorted({_count(text, key, where) for text in stated})
    if len(counts) > 1:
        raise RecipeError(f"{where}: {key} is given as both {counts[0]} and {counts[1]}")
    return counts[0] if counts else 0


def _shell_for(name: str, ssh: str, port: int) -> list[str]:
    node = os.uname().nodename
    if not port and name in ("localhost", "127.0.0.1", node, node.partition(".")[0]):
        return _LOCAL_SHELL
    try:
        command = shlex.split(ssh)
    except ValueError as fault:
        raise RecipeError(f"--ssh cannot be read: {fault}") from None
    if not command:
        raise RecipeError("--ssh is empty")
    return ssh_command(command, name, port)


def _port_in(shell: Sequence[str]) -> int:
    """Return the port that ssh is given, by the hostfile or by --ssh."""
    found = re.search(r"(?i) (?:-p ?|-o ?Port[= ])([0-9]+) ", " ".join(shell))
    return int(found[1]) if found else 0


def ssh_command(command: Sequence[str], name: str, port: int) -> list[str]:
    options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
    if port:
        options += ["-p", str(port)]
    return [*command, "-T", *options, "--", name]


def with_connections(hosts: Sequence[Remote], path: Path) -> list[Remote]:
    try:
        stated = {name: dict(keys) for name, keys in json.loads(_text(path)).items()}
    except (ValueError, TypeError, AttributeError) as fault:
        raise RecipeError(f"{path} must be JSON with an object for each host: {fault}") from None
    names = [host.name for host in hosts]
    for name, keys in stated.items():
        if name not in names and (ported := [one for one in names if one.startswith(f"[{name}]:")]):
            raise RecipeError(f"{path}: {name} has several ports. Name each, as in {ported[0]}.")
        for key, value in keys.items():
            is_words = isinstance(value, list) and all(isinstance(word, str) for word in value)
            is_command = is_words and (key == "under" or (key == "shell" and value))
            if not is_command and not (key in ("python", "address") and isinstance(value, str)):
                advice = "The keys are the lists `shell` and `under`, and `python` and `address`."
                raise RecipeError(f"{path}: {name} cannot have {key}: {value!r}. {advice}")
    hosts = [replace(host, **stated.get(host.name, {})) for host in hosts]
    apart = [name for name, keys in stated.items() if keys.keys() & {"shell", "under"}]
    return [replace(host, login="") if host.name in apart else host for host in hosts]


def _nodes(listed: str, env: Mapping[str, str]) -> list[str]:
    outcome = run(["scontrol", "show", "hostnames", listed], env=env)
    names = [line for line in outcome.output.split("\n") if re.fullmatch(_NAME, line)]
    if not outcome.ok or not names:
        raise RecipeError(f"scontrol cannot list {listed}: {outcome.last_line}")
    return names


def _gpus_by_node(env: Mapping[str, str]) -> dict[str, str]:
    """Return each node's GPUs, as --gres names them, if a step must ask for them.

    A step inherits --gpus and --gpus-per-task unless it asks for the nodes' GPUs itself.
    """
    if "SLURM_GPUS" not in env and "SLURM_GPUS_PER_TASK" not in env:
        return {}
    job = run(["scontrol", "--details", "show", "job", env.get("SLURM_JOB_ID", "")], env=env)
    shares = re.findall(r"(?m)^ +Nodes=(\S+) .*GRES=\S*?(gpu:[\w:.-]+)", job.output)
    return {name: gpus for listed, gpus in shares for name in _nodes(listed, env)}


def _srun(nodes: Sequence[str], gpus: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    """Return the words that start one step, with a task on each node that has all its GPUs."""
    unset = [f"--unset={name}" for name in env if _SHARE_OF_THE_JOB.fullmatch(name)]
    size = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"]
    shares = [gpus[name] for name in nodes if name in gpus]
    if len(set(shares)) == 1 and len(shares) == len(nodes):
        size.append(f"--gres={shares[0]}")
    elif shares:
        size.append(f"--gpus={sum(int(share.rpartition(':')[2]) for share in shares)}")
    return ["env", *unset, "srun", *size, *_SRUN_OPTIONS]


def one_step(nodes: Sequence[str], env: Mapping[str, str]) -> list[str]:
    return _srun(nodes, _gpus_by_node(env), env)


def slurm_hosts(env: Mapping[str, str]) -> list[Remote]:
    """Each node's agent has a step of its own, so that a node that hangs holds up no other."""
    if not (listed := env.get("SLURM_JOB_NODELIST")):
        raise RecipeError("--slurm needs an allocation: run it under sbatch or salloc.")
    gpus = _gpus_by_node(env)
    return [Remote(name, [*_srun([name], gpus, env), "sh", "-c"]) for name in _nodes(listed, env)]
