"""Parks threads in C, and prints the interpreter's own account of their frames as a line of JSON.

Each function that C calls has a name that ends in _from_c. With the argument "abort" it then dumps core.
"""
import json
import os
import sys
import threading

import bridge

arrived, arrivals = os.pipe()


def park_from_c():
    bridge.park(
        arrivals
    )


class Größe:
    def __init__(self, parks):
        if parks:
            bridge.call(park_from_c)


def constructs():
    # Once the call is specialized, a hidden frame stands between it and __init__.
    for i in range(500):
        Größe(i == 499)


def 生成():
    yield bridge.call(park_from_c)


def 𠮷():
    return sum(x for x in 生成())


async def leaf():
    bridge.call(park_from_c)


async def root():
    await leaf()


def catches():
    try:
        yield
    except KeyError:
        bridge.call(park_from_c)


def delegates():
    yield from catches()


def throws_from_c():
    # This links the frame of delegates, and does not run it.
    generator = delegates()
    next(generator)
    generator.throw(KeyError())


def recurses(depth):
    return recurses(depth - 1) if depth else bridge.call(park_from_c)


def handles_signal():
    bridge.park_in_handler(arrivals)


# The lines of this go far forward and then back, and its file's name is not ASCII.
exec(compile("def jumps():\n bridge.call(" + "\n" * 5000 + "park_from_c)", "<é>", "exec"))


def witness(threads):
    for _ in threads:
        os.read(arrived, 1)
    truth = {}
    for thread in threads:
        frame, frames = sys._current_frames()[thread.ident], []
        while frame:
            code = frame.f_code
            frames.append({
                "Function": getattr(code, "co_qualname", code.co_name),
                "File": code.co_filename,
                "Line": frame.f_lineno,
                "StartLine": code.co_firstlineno,
            })
            frame = frame.f_back
        truth[thread.native_id] = frames
    print(json.dumps(truth), flush=True)
    if sys.argv[1:] == ["abort"]:
        os.abort()


targets = [constructs, 𠮷, lambda: root().send(None), lambda: bridge.call(throws_from_c), handles_signal, jumps]
threads = [threading.Thread(target=target) for target in targets]
for thread in threads:
    thread.start()
threading.Thread(target=witness, args=[threads + [threading.main_thread()]]).start()
recurses(60)
