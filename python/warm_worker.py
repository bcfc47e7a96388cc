"""Imports modules once, and forks an agent for each connection from Reins. It is what `--preload` runs.

A connection makes three processes. The first two become the keeper program, so that the third is an owned
tree like any other: a guard, which sweeps up if the keeper is killed; the keeper; and the agent.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import importlib
import io
import json
import os
import runpy
import signal
import socket
import struct
import sys
import threading
import types
import warnings
from contextlib import suppress
from typing import Any, NoReturn

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
CONTROL_FD, AGENT_FD = 3, 4
libc = ctypes.CDLL(None)
settings: dict[str, Any] = json.loads(sys.argv[1])


def first_path(start: str) -> None:
    """What the interpreter puts first on the path for a script, -c or -m."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        of_script = os.path.dirname(os.path.realpath(start))
        sys.path[0] = {"-c": "", "-m": os.getcwd()}.get(start, of_script)


def preload(modules: list[str]) -> list[str]:
    """Returns the variables that the imports asked for in vain."""
    missed: set[str] = set()
    plain = type(os.environ)

    class Watched(plain):  # type: ignore[valid-type,misc]
        def __getitem__(self, name: str) -> Any:
            try:
                return super().__getitem__(name)
            except KeyError:
                missed.add(name)
                raise

    os.environ.__class__ = Watched
    for module in modules:
        importlib.import_module(module)
    os.environ.__class__ = plain
    # Libraries look for keys early, and again when they need one.
    return sorted(name for name in missed if not name.endswith("_API_KEY"))


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of any thread, such as those of a numerical library's idle pool.
        warnings.simplefilter("ignore")
        return os.fork()


def become_keeper(role: str, child: int, descriptors: dict[int, int]) -> NoReturn:
    nothing = os.open(os.devnull, os.O_RDWR)
    for wanted, fd in {0: nothing, 1: nothing, 2: nothing, **descriptors}.items():
        os.dup2(fd, wanted)
    os.execv(settings["keeper"], [settings["keeper"], role, str(child)])


def split(connection: socket.socket) -> socket.socket:
    """Returns only in the agent, with its line to the keeper."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if keeper := fork():
        become_keeper("guard", keeper, {CONTROL_FD: connection.fileno()})
    keepers_end, agents_end = socket.socketpair()
    if agent := fork():
        become_keeper("adopt", agent, {CONTROL_FD: connection.fileno(), AGENT_FD: keepers_end.fileno()})
    connection.close()
    keepers_end.close()
    return agents_end


def serve(missed: list[str]) -> socket.socket:
    """Returns only in an agent."""
    # These hold the low numbers, which the keeper's descriptors are moved to.
    reserved = [os.open(os.devnull, os.O_RDONLY) for _ in range(AGENT_FD)]
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{settings['name']}")
    listener.listen(socket.SOMAXCONN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    flush()
    # Otherwise a collection in an agent would touch, and so copy, every page.
    gc.freeze()
    os.write(1, f"\0ready {json.dumps(missed)}\n".encode())
    while True:
        connection, _ = listener.accept()
        peer, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        # Anyone can connect to an abstract socket.
        if peer == settings["owner"] and fork() == 0:
            listener.close()
            line = split(connection)
            for fd in reserved:
                os.close(fd)
            return line
        connection.close()


def take_place(line: socket.socket) -> list[str]:
    """Takes on the streams, folder and environment that the keeper sends. Returns the arguments."""
    _, streams, _, _ = socket.recv_fds(line, 1, 3)
    with line.makefile("rb") as request:
        fields = [os.fsdecode(field).partition("=") for field in request.read().split(b"\0")]
    if fields[-1][0] != "end":
        os._exit(0)

    def values(wanted: str) -> list[str]:
        return [value for name, _, value in fields if name == wanted]

    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    os.setsid()
    for wanted, fd in enumerate(streams):
        os.dup2(fd, wanted)
        os.close(fd)
    os.environ.clear()
    os.environ.update(variable.partition("=")[::2] for variable in values("variable"))
    try:
        os.chdir(values("cwd")[0])
    except OSError as error:
        line.send(struct.pack("i", error.errno))
        os._exit(0)
    line.close()
    return values("argument")[settings["skipped"] :]


def renew() -> None:
    """Forgets what forks must not share. `random` does so by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].seed()
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    importlib.invalidate_caches()


def run(arguments: list[str], main: types.ModuleType) -> None:
    """As `python ARGUMENTS` would."""
    kind, *rest = arguments
    first_path(kind)
    sys.argv = [kind, *rest[1:]] if kind in ("-c", "-m") else arguments
    if kind == "-m":
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif kind == "-c":
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), vars(main))
    else:
        main.__file__ = os.path.abspath(kind)
        with open(kind, "rb") as script:
            code = compile(script.read(), main.__file__, "exec", dont_inherit=True)
        exec(code, vars(main))


def status_of(arguments: list[str], main: types.ModuleType) -> int:
    try:
        run(arguments, main)
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return (leaving.code or 0) % 256
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def flush() -> None:
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    for file in (*files, sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(Exception):
            file.flush()  # type: ignore[union-attr]
    libc.fflush(None)


def leave(status: int, main: types.ModuleType) -> NoReturn:
    """All that an exit does for the agent, without taking the preloaded modules apart, which is slow."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for name in reversed(list(vars(main))):
        setattr(main, name, None)
    gc.collect()
    flush()
    os._exit(status)


def work() -> NoReturn:
    first_path(settings["start"])
    missed = preload(settings["modules"])
    arguments = take_place(serve(missed))
    renew()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    leave(status_of(arguments, main), main)


work()
