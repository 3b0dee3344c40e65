"""Runs the command in a fork of a process that has imported the large libraries.

They are half of a start, and the tests make over a thousand. Greenroom itself is imported afresh.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from subprocess import PIPE

LIBRARIES = ["asyncio", "chardet", "click", "msgspec", "yaml", "sqlalchemy.dialects.sqlite"]
PATIENCE = 600


def run(arguments, folder):
    """Return the exit status, stdout and stderr."""
    readers, writers = zip(*(os.pipe() for _ in range(3)), strict=True)
    order = json.dumps([arguments, str(folder), dict(os.environ)]).encode()
    socket.send_fds(_server(os.environ.get("PYTHONPATH")), [order], writers)
    for writer in writers:
        os.close(writer)
    with ThreadPoolExecutor(3) as pool:
        status, out, err = pool.map(_read, readers)
    return int(status), out, err


def _read(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


@cache
def _server(_search_path):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        # Python notes as it starts whether its streams are pipes.
        subprocess.Popen([sys.executable, __file__], stdin=theirs, stdout=PIPE, stderr=PIPE)
    return ours


def _next_order():
    """Serve until the tests end. Only a fork that is to be the command returns."""
    orders = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(orders, 2**20, 3))[0]:
        order, (status, out, err) = received[:2]
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if pid := os.fork():
                _report(pid, status)
            for place, source in enumerate([os.open(os.devnull, os.O_RDONLY), out, err]):
                os.dup2(source, place)
                os.close(source)
            os.close(status)
            orders.detach()
            return json.loads(order)
        for descriptor in (status, out, err):
            os.close(descriptor)
    sys.exit()


def _report(pid, status):
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
    signal.alarm(PATIENCE)
    os.write(status, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


if __name__ == "__main__":
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    sys.argv[1:], sys.path[0], environment = _next_order()
    os.chdir(sys.path[0])
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_module("greenroom", run_name="__main__", alter_sys=True)
