- name: Learn how the controller reaches each host
  installkit.stack.reach:
    shell: "{{ installkit_shell }}"
    python: >-
      {{ (installkit_venv ~ '/bin/python') if installkit_venv is defined
         else installkit_python | default(own_python) }}
    address: "{{ installkit_address or ansible_host | default(inventory_hostname) }}"
  vars:
    own_python: >-
      {{ ansible_python_interpreter | default(discovered_interpreter_python | default('python3')) }}
  register: installkit_reach

- name: List the hosts that are left
  ansible.builtin.set_fact:
    installkit_hosts: >-
      {{ dict(names | zip(names | map('extract', hostvars, ['installkit_reach', 'connection']))) }}
  vars:
    names: "{{ ansible_play_batch | intersect(ansible_play_hosts) | sort }}"

- name: Say why the hosts are not proven together
  ansible.builtin.debug:
    msg: >-
      NOT PROVEN TOGETHER: the controller cannot reach {{ inventory_hostname }} by ssh with a key.
      Set installkit_shell for it.
  when: not installkit_reach.connection.shell

- name: Prove the hosts together
  when: installkit_hosts.values() | map(attribute='shell') is all
  block:
    - name: Verify across the hosts
      installkit.stack.verify:
        recipe: "{{ installkit_recipe }}"
        vars: "{{ installkit_vars }}"
        hosts: "{{ installkit_hosts }}"
        port: "{{ installkit_port }}"
        timeout: "{{ installkit_allreduce_timeout }}"
      delegate_to: localhost
      run_once: true
      become: false
      vars: {ansible_become: false, ansible_python_interpreter: "{{ ansible_playbook_python }}"}
      register: installkit_together
      failed_when: installkit_together.failed and not installkit_together.faults | default({})

    - name: Fail the hosts that are at fault
      ansible.builtin.fail: {msg: "{{ installkit_together.faults[inventory_hostname] }}"}
      when: inventory_hostname in installkit_together.faults
