"""Adds the gdb command "snapshot FILE", which saves all threads as an unspool snapshot.

It needs a stopped Linux process, local or behind gdbserver, and gdb 12 or later.
"""
import base64
import json
import os

import gdb

ARCHES = {"i386:x86-64": "x86-64", "aarch64": "arm64", "riscv:rv64": "riscv64"}
MAX_STACK = 16 << 20
RED_ZONE = 128
GUARD_GAP = 1 << 20


def read_mappings():
    """Yields (start, end, offset, perms, path) for each row of the process's maps."""
    for line in gdb.execute("info proc mappings", to_string=True).splitlines():
        fields = line.split(None, 5)
        if len(fields) >= 5 and fields[0].startswith("0x"):
            start, end, _, offset = (int(field, 16) for field in fields[:4])
            yield start, end, offset, fields[4], "".join(fields[5:])


def memory(start, end):
    data = gdb.selected_inferior().read_memory(start, end - start)
    return {"address": hex(start), "data": base64.b64encode(data).decode()}


def process(mappings):
    inferior = gdb.selected_inferior()
    build_ids = {os.path.realpath(f.filename): f.build_id for f in gdb.objfiles()}
    return {
        "snapshot": 1,
        "arch": ARCHES[inferior.architecture().name()],
        "pid": inferior.pid,
        "mappings": [
            {"start": hex(start), "end": hex(end), "offset": hex(offset), "perms": perms,
             "path": path, "build_id": build_ids.get(path)}
            for start, end, offset, perms, path in mappings
        ],
        "memory": [memory(start, end) for start, end, _, _, path in mappings if path == "[vdso]"],
    }


def sample(thread, mappings):
    thread.switch()
    frame = gdb.newest_frame()
    regs = {}
    for register in frame.architecture().registers("general"):  # unspool ignores the flags among them
        value = frame.read_register(register)
        if value.type.sizeof == 8 and value.type.strip_typedefs().code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
            regs[register.name] = hex(int(value) % 2**64)
    sp = int(frame.read_register("sp")) % 2**64
    # After an overflow, sp is below its stack.
    stacks = [(max(start, sp - RED_ZONE), end) for start, end, _, perms, _ in mappings
              if perms.startswith("rw") and start - GUARD_GAP < sp < end]
    return {
        "tid": thread.ptid[1],
        "name": thread.name,
        "regs": regs,
        "memory": [memory(start, min(end, start + MAX_STACK)) for start, end in stacks[:1]],
    }


class Snapshot(gdb.Command):
    """Save all threads as an unspool snapshot, the selected one first: snapshot FILE"""

    def __init__(self):
        super().__init__("snapshot", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, path, from_tty):
        selected = gdb.selected_thread()
        if not path or selected is None:
            raise gdb.GdbError("usage: snapshot FILE, with a stopped process")
        mappings = list(read_mappings())
        threads = sorted(gdb.selected_inferior().threads(), key=lambda t: (t.num != selected.num, t.num))
        try:
            objects = [process(mappings)] + [sample(thread, mappings) for thread in threads]
        finally:
            selected.switch()
        with open(path, "w") as out:
            out.writelines(json.dumps(o) + "\n" for o in objects)


Snapshot()
