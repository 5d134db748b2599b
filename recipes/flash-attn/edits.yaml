- reason: flash-attn-4 owns flash_attn/cute, and the Python files of hopper come without their kernels.
  file: setup.py
  old: |2
                "flash_attn.egg-info",
  new: |2
                "flash_attn.egg-info",
                "flash_attn.cute",
                "flash_attn.cute.*",
                "hopper",
                "hopper.*",

# Each launcher picks a tile size by the GPU, and so compiles every kernel for two or three sizes.
# Architectures 9 and 10 have 227 KB of shared memory for a block, and always pick the same one.
- &tiles
  reason: These GPUs never run the other tile sizes.
  when: [gpu.oldest_arch >= 9, gpu.newest_arch < 11]
  optional: "yes"
  file: csrc/flash_attn/src/flash_fwd_launch_template.h
  old: "(because it's square),\n        if (is_sm8x) {"
  new: "(because it's square),\n        if constexpr (false) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_fwd_launch_template.h
  old: "2 CTAs per SM.\n            if (is_sm8x) {"
  new: "2 CTAs per SM.\n            if constexpr (false) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_fwd_launch_template.h
  old: "if (max_smem_per_block >= 2 * Headdim * (128 + 2 * 64) && max_smem_per_sm < 4 * Headdim * (64 + 2 * 64)) {"
  new: "if constexpr (false) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "if (max_smem_per_block >= 2 * ((3 * 128 + 2 * 128) * Headdim + 2 * 128 * 128)) {"
  new: "if constexpr (true) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "store LSE.\n        if (max_smem_per_block >= 144 * 1024) {"
  new: "store LSE.\n        if constexpr (true) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "if (max_smem_per_block >= 116 * 1024) {"
  new: "if constexpr (true) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "T>>(params, stream);\n        if (max_smem_per_block >= 144 * 1024) {"
  new: "T>>(params, stream);\n        if constexpr (true) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "if (max_smem_per_block >= 136 * 1024) {"
  new: "if constexpr (true) {"
- <<: *tiles
  file: csrc/flash_attn/src/flash_bwd_launch_template.h
  old: "if (max_smem_per_block >= 176 * 1024) {"
  new: "if constexpr (true) {"
