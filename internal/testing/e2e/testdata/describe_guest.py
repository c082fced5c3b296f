# qemu writes no core for riscv64. This script for gdb runs a static program under qemu's
# stub, and at each signal describes the process in "guest.json", as a coretest.Core.
import base64
import json
import os
import signal

import gdb

pid = int(os.environ["QEMU_PID"])
# qemu maps its guest at the guest's own addresses, which are all below qemu's.
GUEST_END = 1 << 40
X, W, R = 1, 2, 4


def segments():
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in open(f"/proc/{pid}/maps"):
            span, perms, offset, _, _, *path = line.split()
            start, end = (int(n, 16) for n in span.split("-"))
            if end > GUEST_END:
                return
            # The host runs none of the guest's code, so its mappings do not say which is code.
            flags = {"rw": R | W, "r-": R | X}.get(perms[:2], 0)
            segment = {"Start": start, "End": end, "Flags": flags, "Path": "".join(path), "Offset": int(offset, 16)}
            if flags:
                memory.seek(start)
                segment["Data"] = base64.b64encode(memory.read(end - start)).decode()
            yield segment


def threads():
    first = gdb.selected_thread()
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda t: t != first):
        thread.switch()
        names = ["pc"] + [f"x{n}" for n in range(1, 32)]
        regs = {name: int(gdb.parse_and_eval(f"(unsigned long)${name}")) for name in names}
        yield {"TID": thread.ptid[1] or thread.ptid[2], "Regs": regs}
    first.switch()


stops = []
gdb.events.stop.connect(stops.append)
gdb.execute("continue")
while gdb.selected_inferior().pid:
    number = getattr(signal, stops[-1].stop_signal)
    core = {"PID": pid, "Name": "prog", "Signal": number, "Threads": list(threads()), "Segments": list(segments())}
    with open("guest.json", "w") as out:
        json.dump(core, out)
    gdb.execute("continue")
