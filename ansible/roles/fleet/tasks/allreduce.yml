- name: Number the hosts that are left
  ansible.builtin.set_fact:
    installkit_ranks: "{{ ansible_play_batch | intersect(ansible_play_hosts) | sort }}"
    installkit_name: "{{ ansible_host | default(inventory_hostname) }}"
    installkit_interpreter: >-
      {{ (installkit_venv ~ '/bin/python') if installkit_venv is defined
         else installkit_python | default('python3') }}

- name: Find the first host's address
  ansible.builtin.command:
    argv: >-
      {{ [installkit_interpreter, '-c', lookup('file', 'address.py'), installkit_address]
         + installkit_ranks | map('extract', hostvars, 'installkit_name') | list }}
    chdir: /
  when: inventory_hostname == installkit_ranks[0]
  register: installkit_found
  changed_when: false
  failed_when: false

- name: Stop every host if it has none
  ansible.builtin.fail:
    msg: "{{ installkit_ranks[0] }}: {{ found.stderr | default(found.msg, true) }}"
  vars:
    found: "{{ hostvars[installkit_ranks[0]].installkit_found }}"
  when: found.rc | default(1) != 0

# In the background, as every rank must run at once however few forks there are.
- name: Start a rank on each
  ansible.builtin.command:
    argv:
      - "{{ installkit_interpreter }}"
      - -c
      - "{{ lookup('file', 'allreduce.py') }}"
      - "{{ installkit_ranks.index(inventory_hostname) | string }}"
      - "{{ installkit_ranks | length | string }}"
      - "{{ hostvars[installkit_ranks[0]].installkit_found.stdout }}"
      - "{{ installkit_port | string }}"
      - "{{ installkit_allreduce_timeout | string }}"
    chdir: /
  async: "{{ installkit_allreduce_timeout | int + 30 }}"
  poll: 0
  register: installkit_rank
  changed_when: false

# The advice is given here, as a rank that Gloo aborts or Ansible ends can print none.
- name: Sum across the hosts
  block:
    - name: Wait for the allreduce across the hosts
      ansible.builtin.async_status: {jid: "{{ installkit_rank.ansible_job_id }}"}
      register: installkit_sum
      until: installkit_sum.finished
      retries: "{{ installkit_allreduce_timeout | int }}"
      delay: 2
      changed_when: false
  rescue:
    - name: Say where the hosts were to meet
      ansible.builtin.fail:
        msg: >-
          The allreduce at
          {{ hostvars[installkit_ranks[0]].installkit_found.stdout }}:{{ installkit_port }} failed:
          {{ installkit_sum.stderr_lines | default([]) | last | default('it timed out') }}.
          The hosts must reach each other directly. If they cannot reach that address,
          set installkit_address for {{ installkit_ranks[0] }}.
