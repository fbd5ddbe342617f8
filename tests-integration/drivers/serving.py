"""Builds pipelines on the default device for `drivers.compilers`, which starts this program.

It needs only nv-runtime, so an emulated Python can run it. Requests and answers are pickles.
"""

import os
import pickle
import platform
import signal
import sys

import nv_runtime

#: A compiler that takes longer is taken to hang, and the process ends. Emulation is slower.
_MOST_SECONDS = 3000 if platform.machine() == "aarch64" else 300


def main():
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Drivers print.
    device = nv_runtime.open_device()
    pickle.dump((device.name, device.features), answers)
    while sys.stdin.buffer.peek(1):
        spirv, options = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        try:
            answer = device.pipeline(spirv, check_loops=False, **options).spills
        except (nv_runtime.LimitError, nv_runtime.VulkanError) as error:
            answer = error
        pickle.dump(answer, answers)
    os._exit(0)  # Closing the device would wait for work that a shim never does.


if __name__ == "__main__":
    main()
