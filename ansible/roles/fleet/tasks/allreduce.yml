- name: Number the hosts that are left
  ansible.builtin.set_fact:
    installkit_ranks: "{{ ansible_play_batch | intersect(ansible_play_hosts) | sort }}"
    installkit_reached_at: "{{ installkit_address }}"

# In the background, as every rank must run at once however few forks there are.
- name: Start a rank on each
  ansible.builtin.command:
    argv:
      - >-
        {{ (installkit_venv ~ '/bin/python') if installkit_venv is defined
           else installkit_python | default('python3') }}
      - -c
      - "{{ lookup('file', 'allreduce.py') }}"
      - "{{ installkit_ranks.index(inventory_hostname) | string }}"
      - "{{ installkit_ranks | length | string }}"
      - "{{ hostvars[installkit_ranks[0]].installkit_reached_at }}"
      - "{{ installkit_port | string }}"
      - "{{ installkit_allreduce_timeout | string }}"
    chdir: /
  async: "{{ installkit_allreduce_timeout | int + 30 }}"
  poll: 0
  register: installkit_rank
  changed_when: false

- name: Wait for the allreduce across the hosts
  ansible.builtin.async_status: {jid: "{{ installkit_rank.ansible_job_id }}"}
  register: installkit_sum
  until: installkit_sum.finished
  retries: "{{ installkit_allreduce_timeout | int }}"
  delay: 2
  changed_when: false
