installkit_recipe: horovod
installkit_vars: {}
installkit_offline: false
installkit_require_proofs: false
installkit_allreduce: true
installkit_address: ""
installkit_port: 29517
installkit_allreduce_timeout: 300
