# `has` is installed with pip first, as a user's environment would have it.
# Rows with one `env` share a venv, in order.
# Add a row at the end, so that it can be run without the others.
# `refused` names the finding of a pair that must be turned down before anything is built.
- {env: "3.7", python: "3.7", recipe: horovod-cpu, set: {torch: 1.7.1}}
- {env: "3.7", python: "3.7", recipe: horovod-cpu, has: [mxnet==1.9.1]}
- {env: "3.7", python: "3.7", recipe: horovod-cpu, set: {horovod: 0.26.1}}
- {env: "3.8", python: "3.8", recipe: horovod-cpu, set: {torch: 2.0.1}}
- {env: "3.8", python: "3.8", recipe: horovod-cpu, set: {horovod: 0.27.0}}
- {env: "3.10", python: "3.10", recipe: horovod-cpu, set: {torch: 2.1.2}}
- {env: "3.10", python: "3.10", recipe: deepspeed, set: {deepspeed: 0.13.5, with_cuda: "no"}}
- {env: "3.10", python: "3.10", recipe: horovod-nccl, set: {cuda_archs: "9.0"}}
- {env: "3.10", python: "3.10", recipe: deepspeed, set: {deepspeed: 0.13.5, cuda_archs: "9.0"}}
- {env: "3.11", python: "3.11", recipe: horovod-cpu, has: [torch==2.14.1]}
- {env: "3.11", python: "3.11", recipe: deepspeed, set: {deepspeed: 0.13.5}, refused: deepspeed-too-old-for-torch}
- {env: "3.13", python: "3.13", recipe: horovod-cpu, has: [torch]}
- {env: "3.13", python: "3.13", recipe: deepspeed, set: {with_cuda: "no"}}
- {env: "3.13", python: "3.13", recipe: mpi4py}
- {env: tf-2.15, python: "3.11", recipe: horovod, has: [tensorflow-cpu==2.15.1]}
- {env: tf-newest, python: "3.12", recipe: horovod, has: [tensorflow-cpu]}
- {env: old, python: "3.8", recipe: horovod-cpu, set: {horovod: 0.21.3, torch: 1.8.1}}
- {env: old, python: "3.8", recipe: horovod-cpu, set: {horovod: 0.22.1, torch: 1.9.0}}
- {env: old, python: "3.8", recipe: horovod-cpu, set: {horovod: 0.24.3, torch: 1.11.0}}
