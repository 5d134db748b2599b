"""The pure choice of compiler, CUDA, NCCL, MPI and torch build from facts."""
