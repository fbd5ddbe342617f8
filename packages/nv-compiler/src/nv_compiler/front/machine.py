"""The machine that LLVM optimises for.

Its cost model suits any GPU, and it yields no vectors, lookup tables or library calls.
"""

TRIPLE = "nvptx64-nvidia-cuda"
DATA_LAYOUT = "e-p:64:64-p3:32:32-i64:64-n32:64"
