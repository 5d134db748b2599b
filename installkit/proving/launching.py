"""Our own scripts, and the environment that keeps ranks on this host and on loopback."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from installkit import proofs
from installkit.host.mpi import Mpi, relay_script
from installkit.recipe.spelling import upstream_prefixes
from installkit.target.interpreter import Target
from installkit.target.ownership import own_sites
from installkit.target.snapshot import Snapshot

# Inside a batch job or under another launcher, these would make our ranks join the caller's.
_ANOTHER_JOB = re.compile(
    r"SLURM_|PBS_|LSB_|PMIX?_|OMPI_COMM_|(LOCAL_|CROSS_)?(RANK|SIZE)$"
    r"|WORLD_SIZE$|MASTER_(ADDR|PORT)$"
)
_LOCAL_RANKS = {
    "NCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",  # proofs run side by side, and a waiting rank would spin
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    # Open MPI insists on finding a remote shell even when every rank is local.
    "OMPI_MCA_plm_rsh_agent": "false",
    "HYDRA_LAUNCHER": "fork",
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
}


def script(name: str) -> Path:
    return Path(proofs.__file__).with_name(f"{name}.py")


def launch_env(
    snapshot: Snapshot, mpi: Mpi | None, folder: Path, variable_files: Sequence[Path] = ()
) -> dict[str, str]:
    """Return the environment of ranks that run in `folder`."""
    from installkit.build.toolset import ambient_settings  # slow to import

    ambient = ambient_settings(snapshot.env, upstream_prefixes(variable_files))
    env = {
        name: value
        for name, value in snapshot.env.items()
        if name not in ambient and not _ANOTHER_JOB.match(name)
    }
    path = [str(snapshot.target.scripts), env.get("PATH", "")]
    if mpi:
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


def without_source_trees(
    env: Mapping[str, str], target: Target, modules: Sequence[str]
) -> dict[str, str]:
    """Return `env` with what keeps a command's Python from importing from the caller's folder."""
    sites, here = own_sites(target), Path.cwd()
    isolation = Path(proofs.__file__).with_name("isolation")
    return {
        **env,
        "PYTHONPATH": ":".join(filter(None, [str(isolation), env.get("PYTHONPATH")])),
        "INSTALLKIT_HIDDEN_FOLDER": "" if here in sites else str(here),
        "INSTALLKIT_PROVEN_MODULES": ",".join(modules),
    }
