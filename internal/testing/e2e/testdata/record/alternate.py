"""Only in_a calls crc32 and only in_b calls adler32, each for some tens of microseconds.

The work is done in a new thread and in a forked child. With an argument it goes on for long.
"""
import os
import signal
import sys
import threading
import time
import zlib

DATA = bytes(50_000)


def in_a():
    zlib.crc32(DATA)


def in_b():
    zlib.adler32(DATA)


def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        in_a()
        in_b()


def in_thread():
    work(0.2)


def in_child():
    work(0.2)


if len(sys.argv) > 1:
    print("ready", flush=True)
    work(60)

# A signal of the program's own must arrive, and none of the profiler's.
seen = []
signal.signal(signal.SIGURG, lambda *_: seen.append(1))
child = os.fork()
if child == 0:
    in_child()
    os._exit(5)
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
os.kill(os.getpid(), signal.SIGURG)
sys.exit(status + 10 * len(seen))
