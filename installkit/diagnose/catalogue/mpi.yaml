mpi-dev-missing:
  summary: There are no MPI headers or compiler wrappers on PATH
  signs:
    - "mpi.h: No such file or directory"
    - "'mpi.h' file not found"
    - Cannot compile MPI programs
    - mpicxx -show failed
    - "(message): Could NOT find MPI"
    - {text: "Could NOT find MPI (missing:", without: [-- Could NOT find MPI (]}
    - {text: "Could NOT find MPI (missing:", weak: yes}
    - "[[mpicc|mpicxx]]: [[command not found|not found]]"
  lacks:
    - {kind: header link program, owner: mpi}
  remedy: >-
    Load your cluster's MPI module, install libopenmpi-dev or mpich, or let installkit take one from
    PyPI.
  actions:
    - apply: {}

mpi-cxx-test-fails:
  summary: CMake found an MPI, but its test program does not build with this compiler
  signs: ["Could NOT find MPI_[[CXX|C]] (missing: MPI_[[CXX|C]]_WORKS)"]
  outranks: [mpi-dev-missing]
  remedy: >-
    Most often conda's compiler is meeting the system's MPI. Take both from one place;
    CMakeError.log has the details.
  actions:
    - doctor: {}

mpi-wrapper-compiler-missing:
  summary: The MPI wrapper calls a compiler that is not installed
  signs:
    - wrapper compiler was unable to find the specified compiler
    - "[[mpicc|mpicxx|mpic++]]: line ...: command not found"
    - "-conda...-linux-gnu-[[cc|c++]]: [[command not found|not found]]"
  outranks: [mpi-dev-missing, cxx-compiler-missing, mpi-cxx-test-fails]
  remedy: Tell the wrapper to use your compiler, as installkit does, or install conda's.
  actions: [export OMPI_CC=gcc OMPI_CXX=g++ MPICH_CC=gcc MPICH_CXX=g++]

libmpi-not-loadable:
  summary: >-
    The binary needs an MPI library that is not here (libmpi.so.12 is MPICH's, and .40 Open MPI's)
  signs:
    - "[[libmpi|libmpi_cxx|libmpich]].so...: cannot open shared object file"
    - cannot load MPI library
    - DLL load failed while importing MPI
    - "Library not loaded: ...libmpi"
    - {text: "ImportError: DLL load failed", beside: [from mpi4py import MPI]}
  lacks:
    - {kind: library, owner: mpi}
  remedy: >-
    Load or install that MPI, or rebuild against the one that you have. conda's external_* packages
    are empty.
  actions:
    - apply: {}

mpi-launcher-mismatch:
  summary: The launcher and the library come from different MPIs, so each process is alone
  signs:
    - suspicious MPI execution environment
    - Runtime environment uses unsupported PMI version
    - appears to have been direct launched using "srun"
    - "[[process|rank]] 0 [[of|out of]] 1 ... [[process|rank]] 0 [[of|out of]] 1"
    - the launcher and the library do not match
  remedy: Launch with the mpirun of the MPI that the package was built with, or rebuild it.
  actions:
    - which -a mpirun
    - apply: {}

mpi-run-as-root:
  summary: Open MPI refuses to run as root
  signs: [has detected an attempt to run as root]
  remedy: Run as another user or, in a container, allow it.
  actions: [export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1]

mpi-not-enough-slots:
  summary: More ranks were asked for than the launcher has slots
  signs:
    - There are not enough slots available in the system
    - All nodes which are allocated for this job are already filled
  remedy: Declare the slots, as in -H localhost:4, or allow oversubscription.
  actions:
    - export OMPI_MCA_rmaps_base_oversubscribe=1
      PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

mpi-ssh-agent-missing:
  summary: Open MPI wants an ssh client, even on one node
  signs: ['MCA parameter "plm_[[rsh|ssh]]_agent" was set to a path that could not be found']
  remedy: Install an ssh client. For one node alone, any program will stand in.
  actions: [export OMPI_MCA_plm_rsh_agent=false]

mpi-init-outside-job:
  summary: The cluster's MPI cannot start outside a job
  signs:
    - "[[PMI2 init failed|PMI2_Job_GetId returned|_pmi_alps_init|PMI_Init returned|PMIX_Init returned]]"
    - "[[MPIR_pmi_init|Unable to start a daemon on the local node|You were supposed to get help about: no-pmi]]"
    - "[[_pmi_init:|PMI is not initialized|orte_ess_init failed]]"
  remedy: >-
    Run it inside a job, with srun or mpirun. To import mpi4py on a login node, first set
    mpi4py.rc.initialize = False.

mpi-missing-on-remote-node:
  summary: Another node lacks MPI's daemon at the same path
  signs:
    - "[[orted|prted|hydra_pmi_proxy|hydra_bstrap_proxy]]: [[command not found|not found|No such file|error while loading shared]]"
    - "[[Unable to locate a usable daemon|execvp error on file ...hydra_pmi_proxy]]"
  remedy: Install the same MPI at the same path on every node, and launch by mpirun's full path.

launcher-ssh-fails:
  summary: A launcher cannot reach a node by ssh without a password
  signs:
    - text: "[[ssh: Could not resolve hostname|ssh: connect to host|Host key verification failed|Permission denied (publickey]]"
      without: [github.com, gitlab.com, git clone, Could not read from remote repository]
    - "[[ssh not successful for host|SSH was not successful for host|could not connect to some hosts via ssh]]"
    - "[[ssh exited with exit code 255|was not reachable by ssh|launcher 'pdsh' not installed]]"
    - Command '['ssh ...returned non-zero exit status 255
    - "[[rcmd: socket: Permission denied|Permission denied, please try again]]"
  remedy: >-
    Each name in the hostfile must resolve, and take your key with no question asked. pdsh also needs
    PDSH_RCMD_TYPE=ssh.

master-port-in-use:
  summary: The port at which the ranks meet is taken
  signs:
    - "[[The server socket has failed to listen|EADDRINUSE, message: address already in use]]"
    - text: Address already in use
      beside: [TCPStore, rendezvous, init_process_group, c10d, torch/distributed, deepspeed, "RuntimeError: Address"]
  remedy: >-
    Give this job another --master_port, or end the run that holds it. If every rank starts a
    launcher of its own, start only one on each node.

mpi-unusable:
  summary: An MPI was found, but its launcher does not work
  remedy: Load your cluster's MPI module, name an MPI with --set mpi_home=DIR, or install one.

mpi-needs-job:
  summary: Only the scheduler can start this MPI's ranks, and this is not a job's first node
  remedy: >-
    Run the same command in a batch job, or in a shell on a compute node, with the MPI's module
    loaded. One core is enough.

mpi-has-no-mpirun:
  summary: Only the scheduler can start this MPI's ranks, and the package's launcher calls mpirun
  remedy: >-
    Load an MPI that has an mpirun, name one with --set mpi_home=DIR, or go without with --set
    with_mpi=no.

mpi-passed-over:
  summary: An MPI from PyPI takes the place of the host's
  remedy: >-
    PyPI's may not use your cluster's fast network or start under its scheduler. To use the host's,
    mend what the evidence names and apply with --set mpi_home=DIR. With --set provide_mpi=no,
    installkit refuses instead.

mpi-not-cuda-aware:
  summary: The MPI was built without CUDA support, and would crash on the first GPU tensor
  remedy: >-
    Use NCCL for GPU collectives, or name an MPI that was built with CUDA with --set mpi_home=DIR.

libibverbs-mixed:
  summary: conda's MPI met the system's libibverbs, which something else had loaded first
  signs: ["version `IBVERBS_PRIVATE_...' not found"]
  remedy: Import Horovod or mpi4py at the top of your script, before torch.distributed starts NCCL.
