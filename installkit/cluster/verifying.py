"""From `verify`'s options to a check of the hosts."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from installkit.cluster.checking import STEPS, Check, Cluster
from installkit.cluster.connections import connected
from installkit.cluster.hosts import Remote, read_hostfile, slurm_hosts, with_connections
from installkit.commands.services import Output
from installkit.commands.session import Request, requested_recipe
from installkit.core.errors import RecipeError
from installkit.core.report import Report
from installkit.environment.choosing import find_target


def _python(request: Request) -> str:
    """Return the path of the target's Python on the hosts.

    The environment is at the same path on every host, and need not be on this one.
    """
    if request.venv:
        return os.path.abspath(os.path.expanduser(Path(request.venv, "bin/python")))
    if request.python and "/" in os.fspath(request.python):
        return os.path.abspath(os.path.expanduser(request.python))
    return str(find_target(request.python, None).python)


def _hosts(request: Request, cluster: Cluster) -> list[Remote]:
    if cluster.hostfile and cluster.slurm:
        raise RecipeError("Name the hosts with --hostfile or with --slurm, not both.")
    if not 0 <= cluster.port < 65536:
        raise RecipeError(f"--port must be below 65536, not {cluster.port}")
    if cluster.hostfile:
        hosts = read_hostfile(Path(cluster.hostfile), cluster.ssh)
    elif cluster.slurm:
        hosts = slurm_hosts(os.environ)
    else:
        raise RecipeError("No hosts are named: --hostfile is empty or absent.")
    if cluster.connections:
        hosts = with_connections(hosts, Path(cluster.connections))
    python = "" if all(host.python for host in hosts) else _python(request)
    return [replace(host, python=host.python or python) for host in hosts]


def verify_cluster(request: Request, cluster: Cluster, report: Report) -> None:
    recipe, hosts = requested_recipe(request), _hosts(request, cluster)
    output = Output(STEPS, report, None, request.on_event)
    with connected(hosts, recipe) as connections:
        Check(hosts, connections, output, cluster).run(recipe)
