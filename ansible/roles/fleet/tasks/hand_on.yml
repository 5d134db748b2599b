# wheel.json holds the wheel's SHA-256, which each host checks before it installs.
# When a builder has failed there is no wheel, and the others of its group build for themselves.
- name: Read the builder's wheels
  ansible.builtin.slurp: {src: "{{ item }}"}
  vars:
    steps: "{{ installkit_built.report.steps | default([]) }}"
    wheels: "{{ steps | map(attribute='wheel') | select | list }}"
  loop: "{{ wheels + wheels | map('dirname') | map('regex_replace', '$', '/wheel.json') | list }}"
  register: installkit_wheels
  no_log: true  # they are large

- name: Link the host's own wheelhouse into it
  ansible.builtin.command:
    argv:
      - cp
      - --recursive
      - --symbolic-link
      - "{{ installkit_wheelhouse }}/."
      - "{{ installkit_handover.path }}"
  when: installkit_handover.path is defined and installkit_wheelhouse is defined
  changed_when: false

- name: Write the wheels there
  ansible.builtin.shell:
    cmd: >-
      mkdir -p {{ folder | quote }}
      && base64 --decode > {{ (folder ~ '/' ~ item.source | basename) | quote }}
    stdin: "{{ item.content }}"
  vars:
    folder: "{{ installkit_handover.path }}/built/handed-{{ item.source | dirname | basename }}"
  loop: >-
    {{ hostvars[installkit_builder].installkit_wheels.results | default([])
       | selectattr('content', 'defined') }}
  loop_control: {label: "{{ item.source | basename }}"}
  when: installkit_handover.path is defined
  changed_when: false
  no_log: true
