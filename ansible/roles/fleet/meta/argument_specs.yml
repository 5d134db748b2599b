argument_specs:
  main:
    short_description: Apply a recipe to a fleet, compiling once for each kind of host
    description:
      - Groups the hosts by the wheels that they need.
      - One of each group builds, and the others get its wheels.
      - Every host runs the proofs, and then the hosts are proven together.
    options:
      installkit_recipe:
        type: str
        default: horovod
        description: A shipped recipe's name or a file on the controller.
      installkit_python:
        type: path
        description: The environment's interpreter, or the one that creates the venv.
      installkit_venv:
        type: path
        description: A virtual environment, created if absent.
      installkit_vars:
        type: dict
        default: {}
        description: The recipe's variables.
      installkit_offline:
        type: bool
        default: false
        description: Use only the wheelhouse and the cache.
      installkit_wheelhouse:
        type: path
        description: A wheelhouse on each host.
      installkit_require_proofs:
        type: bool
        default: false
        description: Fail a host on which a proof is deferred.
      installkit_allreduce:
        type: bool
        default: true
        description: End with installkit's check across the hosts, which must be alike.
      installkit_shell:
        type: list
        elements: str
        default: []
        description:
          - A command on the controller that runs its last argument in a shell on this host.
          - By default the inventory's ssh. Other connections, and passwords, need it.
      installkit_address:
        type: str
        description:
          - The address of this host at which the others should reach it.
          - By default its ansible_host. If they cannot, one of its others that works is taken.
      installkit_port:
        type: int
        default: 29517
        description: The port on which the first host gathers the ranks.
      installkit_allreduce_timeout:
        type: int
        default: 300
        description: Seconds for which a host may keep the others waiting.
