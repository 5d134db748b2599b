host-unreachable:
  summary: A host cannot be reached, or its connection ended
  remedy: See that it is up and that `ssh HOST true` works (under Slurm, `srun -N1 -w HOST true`), or leave it out. If it is only slow, give a longer --timeout.

host-refuses-key:
  summary: ssh to a host would ask a question, which no launcher can answer
  remedy: Run `ssh-copy-id HOST`, and then `ssh HOST true` until it asks nothing.

host-cannot-start:
  summary: A host was reached, and the check cannot start there
  remedy: It needs the Python that --venv or --python names, room in its TMPDIR, and login scripts that do not read their input.

port-taken:
  summary: Something else listens on the port where the ranks were to meet
  remedy: Name another --port, or none.

host-differs:
  summary: A host has another Python, torch, build or driver than the others
  remedy: Make it like the others. `installkit lock` on one of them, and `install -r` on this one, does that for the packages.

interface-dead:
  summary: The interface that a job would use does not lead to the other hosts
  remedy: Check any NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME, and the interface's link, its route and the firewall, which must let every port through.

launcher-fails:
  summary: srun or the recipe's own launcher did not start a rank on every host
  remedy: Mend what its output says; the fault may be on another host than the one that ran it. If your job is started in another way, give --no-launcher.

interface-recorded:
  summary: The ranks meet only on an interface that a check has recorded
  remedy: A job that is not started through `installkit exec`, or after `installkit env`, will not use it. To forget it, delete `.installkit/hosts/` in the target.

rank-hangs:
  summary: A rank hangs, and the others wait for it
  remedy: Look at that host's load and file systems, and at any GPU with nvidia-smi and dmesg. If only large messages hang, as in `timing all-reduce`, check its link and the MTU. If it is only slow, give `verify` a longer --timeout.

rank-failed:
  summary: A rank failed, or got wrong values, in the proof across hosts
  remedy: Try again without that host. Status 137 usually means too little memory. If the values were wrong, have its GPUs and network checked.

hostfile-not-for-launchers:
  summary: deepspeed and horovodrun cannot read this hostfile
  remedy: To give your job the same file, write each line as `NAME slots=N`.

sockets-beside-infiniband:
  summary: NCCL uses sockets on hosts that have InfiniBand, which is many times slower
  remedy: Install rdma-core's libibverbs, give a container /dev/infiniband, and unset NCCL_IB_DISABLE.

sockets-beside-efa:
  summary: NCCL uses sockets on hosts that have AWS's EFA, which is many times slower
  remedy: NCCL reaches EFA only through the aws-ofi-nccl plugin, which AWS's EFA installer includes. Put the folder of its libnccl-net.so on LD_LIBRARY_PATH, and give a container /dev/infiniband. `fi_info -p efa` must list the adapters.
