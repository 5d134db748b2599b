host-unreachable:
  summary: A host cannot be reached, or its connection ended
  remedy: See that it is up and that `ssh HOST true` works, or take it out of the hostfile.

host-refuses-key:
  summary: ssh to a host would ask a question, which no launcher can answer
  remedy: Run `ssh-copy-id HOST`, and then `ssh HOST true` until it asks nothing.

host-differs:
  summary: A host has another Python, torch, build or driver than the others
  remedy: Make it like the others. `installkit lock` on one of them, and `install -r` on this one, does that for the packages.

interface-dead:
  summary: The interface that a job would use does not lead to the other hosts
  remedy: No other interface joins all the hosts. Check this one's link, its route and the firewall, which must let every port through.

interface-recorded:
  summary: The check used an interface that an earlier one recorded
  note: A job that is not started through `installkit exec`, or after `installkit env`, will not use it. To forget it, delete `.installkit/hosts/` in the target.

rank-hangs:
  summary: A rank hangs, and the others wait for it
  remedy: Look at that host's load, its file systems and, with nvidia-smi and dmesg, its GPUs. If it is only slow, give `verify` a longer --timeout.

rank-failed:
  summary: A rank failed, or got wrong values, in the proof across hosts
  remedy: Try again without that host. If the values were wrong, have its GPUs and network checked.

sockets-beside-infiniband:
  summary: NCCL uses sockets on hosts that have InfiniBand, which is many times slower
  remedy: Install rdma-core's libibverbs, give a container /dev/infiniband, and unset NCCL_IB_DISABLE.
