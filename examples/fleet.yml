# ansible-playbook -i INVENTORY examples/fleet.yml
- name: Install Horovod on the training hosts
  hosts: training
  gather_facts: false
  roles:
    - role: installkit.stack.fleet
      installkit_recipe: "{{ recipe | default('horovod') }}"
      installkit_venv: "{{ venv | default('/opt/training') }}"
