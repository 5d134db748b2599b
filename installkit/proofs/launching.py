"""Our own scripts, and the environment that keeps ranks on this host and on loopback."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from installkit.environment.interpreter import Target
from installkit.environment.ownership import own_sites
from installkit.environment.snapshot import Snapshot
from installkit.host.mpi import Mpi, relay_script
from installkit.host.search import glob, text_of
from installkit.proofs import scripts
from installkit.recipe.spelling import upstream_prefixes

# Inside a batch job or under another launcher, these would make our ranks join the caller's.
_ANOTHER_JOB = re.compile(
    r"""
    SLURM_ | PBS_ | LSB_ | LOADL_ | (PE_HOSTFILE|COBALT_NODEFILE|QSUB_NODEINF)$
    | (LOCAL_|CROSS_)?(RANK|SIZE)$ | WORLD_SIZE$ | MASTER_(ADDR|PORT)$
    | PMI_ | PMIX_(?!MCA_|(INSTALL_)?PREFIX$|DESTDIR$)
    | OMPI_(COMM_|UNIVERSE_SIZE$|MCA_ess|MCA_orte_(ess_|hnp_uri$|local_daemon_uri$))
    | (I_MPI_)?HYDRA_(BOOTSTRAP|LAUNCHER|HOST_FILE|RMK) | I_MPI_PMI(_LIBRARY)?$
    """,
    re.VERBOSE,
)
# What a scheduler's own launcher needs, to start ranks inside the job.
_OWN_JOB = {
    "slurm": re.compile(r"SLURM_(JOB_?ID|CLUSTER_NAME|CONF|CONF_SERVER|MPI_TYPE|NETWORK)$"),
    "pbs": re.compile(r"PBS_"),
}
# Variables outrank a site's parameter files, and an empty one cancels the site's value.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # No scheduler, and no other hosts.
    "OMPI_MCA_plm": "",
    "OMPI_MCA_ras": "",
    "OMPI_MCA_orte_default_hostfile": "none",
    "PRTE_MCA_prte_default_hostfile": "none",
    # Open MPI insists on finding a remote shell even when every rank is local.
    "OMPI_MCA_plm_rsh_agent": "false",
    # The ranks share whichever cores we were given. Binding would move them to others.
    "OMPI_MCA_rmaps_base_mapping_policy": "slot:oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_rmaps_base_no_oversubscribe": "0",
    "PRTE_MCA_rmaps_default_mapping_policy": "slot:oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",  # a waiting rank would spin
}
_MPICH_AND_INTEL = {
    "HYDRA_LAUNCHER": "fork",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
    "HYDRA_BINDING": "none",
    "I_MPI_PIN": "0",
    # A waiting rank would spin, on the core that the other needs.
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
    "I_MPI_THREAD_YIELD": "2",
}
_LOCAL_RANKS = {
    **_OPEN_MPI,
    **_MPICH_AND_INTEL,
    "NCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
}
# As variables, because an older launcher would refuse the options.
_SCHEDULED_RANKS = {
    "SLURM_OVERLAP": "1",  # or srun waits for the step that we run in
    "PALS_TRANSFER": "0",  # a copy of a venv's python would not find the venv
}


def script(name: str) -> Path:
    return Path(scripts.__file__).with_name(f"{name}.py")


def outside_any_job(env: Mapping[str, str], variable_files: Sequence[Path]) -> dict[str, str]:
    """Return the shell's variables, less those of a launcher and those that steer a package."""
    from installkit.builder.toolset import ambient_settings  # slow to import

    ambient = ambient_settings(env, upstream_prefixes(variable_files))
    return {
        name: value
        for name, value in env.items()
        if name not in ambient and not _ANOTHER_JOB.match(name)
    }


def launch_env(
    snapshot: Snapshot, mpi: Mpi | None, folder: Path, variable_files: Sequence[Path] = ()
) -> dict[str, str]:
    """Return the environment of ranks that run in `folder`."""
    env = outside_any_job(snapshot.env, variable_files)
    path = [str(snapshot.target.scripts), env.get("PATH", "")]
    env |= _open_mpi_on_loopback(mpi, env)
    if mpi and mpi.scheduler:
        own_job = filter(_OWN_JOB[mpi.scheduler].match, snapshot.env)
        env |= {name: snapshot.env[name] for name in own_job} | _SCHEDULED_RANKS
    elif mpi:
        # horovodrun takes whichever `mpirun` is first on PATH.
        (folder / "launcher").mkdir(exist_ok=True)
        relay = folder / "launcher/mpirun"
        relay.write_text(relay_script(mpi.launcher), errors="surrogateescape")
        relay.chmod(0o755)
        path.insert(0, str(relay.parent))
    return {
        **env,
        **_LOCAL_RANKS,
        "PATH": ":".join(path),
        "TMPDIR": str(folder),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }


def _open_mpi_on_loopback(mpi: Mpi | None, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep Open MPI on the loopback interface.

    Where the site excludes interfaces, its list stands, as Open MPI refuses to have both.
    """
    files = [Path(env.get("HOME", "/"), ".openmpi/mca-params.conf")]
    files += map(Path, re.split("[,:]", env.get("OMPI_MCA_mca_base_param_files", "")))
    if mpi:
        files += glob(mpi.home, "etc/openmpi-mca-params*.conf")
    if not mpi or mpi.home.is_relative_to("/usr"):
        files += glob(Path("/etc"), "openmpi*/openmpi-mca-params*.conf")
    in_files = re.findall(r"(?m)^\s*(\w+)\s*=", "\n".join(map(text_of, files)))
    stated = {*env, *(f"OMPI_MCA_{name}" for name in in_files)}
    lists = ("OMPI_MCA_oob_tcp_if", "OMPI_MCA_btl_tcp_if")
    return {f"{name}_include": "lo" for name in lists if f"{name}_exclude" not in stated}


def without_source_trees(
    env: Mapping[str, str], target: Target, modules: Sequence[str]
) -> dict[str, str]:
    """Return `env` with what keeps a command's Python from importing from the caller's folder."""
    sites, here = own_sites(target), Path.cwd()
    isolation = Path(scripts.__file__).with_name("isolation")
    return {
        **env,
        "PYTHONPATH": ":".join(filter(None, [str(isolation), env.get("PYTHONPATH")])),
        "INSTALLKIT_HIDDEN_FOLDER": "" if here in sites else str(here),
        "INSTALLKIT_PROVEN_MODULES": ",".join(modules),
    }
