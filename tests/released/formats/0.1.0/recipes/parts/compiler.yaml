description: A C++ compiler.
vars:
  cxx: {default: auto, description: The C++ compiler}
  cpu_arch: {default: auto, description: "The oldest CPU to run on: x86-64, x86-64-v2, -v3, -v4, or native"}
  provide: {default: "yes", choices: ["yes", "no"], description: Fetch a toolkit or compiler when none here suits}
  debug: {default: "no", choices: ["no", "yes"], description: Keep debug symbols}
steps:
  - name: compiler
    # torch raises the floor, and nvcc sets the ceiling.
    compiler: {gcc: ">=5", cxx: "${cxx}", cpu_arch: "${cpu_arch}", provide: "${provide}"}
