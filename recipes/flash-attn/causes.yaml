attention-kernel-left-out:
  summary: flash-attn was built without this head size or type
  signs: [flash-attn was built without]
  remedy: Run the command that the error names. It compiles only what is new.

model-config-invalid:
  summary: The model, head sizes or types that were named for flash-attn cannot be used
  note: The finding says why. Nothing was changed.

model-part-skipped:
  summary: flash-attn gets no kernel for one part of the model
  note: If that part does use flash-attn, add its size with --set head_dims=.

whole-build:
  summary: flash-attn is built for every head size and type
  note: With --set model=config.json only the model's are built, and others can be added later.

# Additions to entries of installkit's own catalogue.
wheel-build-failed:
  likely: [compiler-oom-killed, build-isolation-hides-torch, cuda-toolkit-missing, cuda-torch-mismatch]
