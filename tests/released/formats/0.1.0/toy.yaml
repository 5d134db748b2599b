name: toy
vars: {flavour: plain}
steps:
  - compiler: {cpu_arch: x86-64}
  - name: toy
    build:
      package: toy==1.0
      sha256: 477075f315495f8863b0abb7038f97495a11097a5992dd8d41c9b14ab493bb76
      edits:
        - {reason: Edits count towards the identity., file: toy/v1_0.py, old: v1_0, new: edited}
    env:
      TOY_FLAVOUR: ${flavour}
      TOY_HOOK: "true"
      TOY_BUILDS: /dev/null
      TOY_CPU: ${cpu.flags}  # without it, the wheel would only suit the CPU that built it
    verify:
      - import: toy
