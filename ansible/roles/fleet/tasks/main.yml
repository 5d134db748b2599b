- name: Learn which wheels each host needs
  installkit.stack.apply: &with_own_wheelhouse
    # Apart from the wheelhouse, as older Ansible warns when a merged key is set again.
    <<: &target
      recipe: "{{ installkit_recipe }}"
      python: "{{ installkit_python | default(omit) }}"
      venv: "{{ installkit_venv | default(omit) }}"
      vars: "{{ installkit_vars }}"
      offline: "{{ installkit_offline }}"
      require_proofs: "{{ installkit_require_proofs }}"
    wheelhouse: "{{ installkit_wheelhouse | default(omit) }}"
  check_mode: true
  register: installkit_plan
  changed_when: ansible_check_mode and installkit_plan.changed
  # A host that cannot build, for want of a compiler say, may still take another's wheel.
  failed_when: >-
    installkit_plan.failed and (ansible_check_mode or installkit_plan.report is not defined)

- name: Group the hosts by their wheel-cache keys
  ansible.builtin.set_fact:
    installkit_member:
      host: "{{ inventory_hostname }}"
      key: "{{ installkit_plan.report.steps | map(attribute='wheel_key') | select | join('-') }}"
      can_build: "{{ installkit_plan.report.ok }}"

- name: Install and prove
  when: not ansible_check_mode
  block:
    - name: Choose each group's builder
      ansible.builtin.set_fact:
        installkit_builder: >-
          {{ ansible_play_batch | intersect(ansible_play_hosts) | sort
             | map('extract', hostvars, 'installkit_member')
             | selectattr('key') | selectattr('key', '==', installkit_member.key)
             | selectattr('can_build')
             | map(attribute='host') | first | default(inventory_hostname) }}

    - name: Apply on each builder, and on the hosts that need no wheel
      installkit.stack.apply: *with_own_wheelhouse
      when: installkit_builder == inventory_hostname
      register: installkit_built

    - name: Make a wheelhouse for the builder's wheels
      ansible.builtin.tempfile: {state: directory, prefix: installkit-}
      when: installkit_builder != inventory_hostname
      register: installkit_handover
      changed_when: false

    - name: Hand the wheels on
      ansible.builtin.import_tasks: hand_on.yml

    - name: Apply on the other hosts
      installkit.stack.apply:
        <<: *target
        wheelhouse: "{{ installkit_handover.path }}"
      when: installkit_builder != inventory_hostname
      register: installkit_received
  always:
    - name: Remove that wheelhouse
      ansible.builtin.file: {path: "{{ installkit_handover.path }}", state: absent}
      when: installkit_handover.path is defined
      changed_when: false

- name: Prove the hosts together
  ansible.builtin.import_tasks: allreduce.yml
  when: installkit_allreduce and not ansible_check_mode
