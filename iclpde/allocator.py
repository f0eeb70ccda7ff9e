"""XLA frees its workspace after each step. By default glibc gives it back, and getting it again is slow."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Keep up to 1 GiB, which saves a third of training time on a CPU. Never call it in a user's process."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in {M_TRIM_THRESHOLD: 2**30, M_MMAP_MAX: 0, M_ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(option, value)
