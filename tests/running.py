"""Run the real command on a small study whose cells can be held, slowed or made to kill their worker."""

import json
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import xarray as xr

from oodsweep.results.store.status import run_status

PATIENCE = 240
CELLS = 24
MOST_CELLS = 200

# Links beside it steer the function. Unlike its code, or a file that it reads, they are no part of a cell's key.
_FUNCTION = """
import ctypes, math, os, signal, time
from pathlib import Path

def f(x):
    here = Path(__file__).parent
    def order(name):
        try:
            return float(os.readlink(here / name))
        except (OSError, ValueError):
            return math.nan
    with open(here / "calls", "a") as calls:
        print(x, file=calls)
    while x >= order("hold") or x == order("hang"):
        time.sleep(0.05)
    if x == order("grip"):
        ctypes.PyDLL(None).sleep(600)
    if x == order("segfault"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if x == order("hog"):
        ballast = b"x" * 900_000_000
        time.sleep(60)
    if order("pace") > 0:
        time.sleep(order("pace"))
    return math.sin(x)
"""


def wait_for(condition: Callable[[], Any], *, every: float = 0.1) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(every)
    return found


class Ended(NamedTuple):
    code: int
    output: str


class Command:
    """A process in a session of its own, as a shell would start it."""

    def __init__(self, arguments: list[str], cwd: Path, env: dict[str, str]) -> None:
        with tempfile.NamedTemporaryFile(suffix=".out", dir=cwd, delete=False) as file:
            self._output = Path(file.name)
            self.process = subprocess.Popen(
                arguments, cwd=cwd, env=os.environ | env, stdout=file, stderr=file, start_new_session=True
            )

    @property
    def output(self) -> str:
        return self._output.read_text()

    def wait(self) -> Ended:
        return Ended(self.process.wait(PATIENCE), self.output)

    def signal_group(self, number: int) -> None:
        os.killpg(self.process.pid, number)

    def family(self) -> list[psutil.Process]:
        """List the live processes of its session, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def stop(self) -> None:
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Lab:
    """A folder with a study, and its run folder."""

    def __init__(self, path: Path, out: str = "out") -> None:
        path.mkdir(exist_ok=True)
        self.path, self.study, self.out = path, path / "study.toml", path / out
        self.commands: list[Command] = []
        (path / "lab.py").write_text(_FUNCTION)
        self.write()

    def write(self, cells: int = CELLS, **cluster: Any) -> None:
        table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in cluster.items())
        self.study.write_text(f'experiment = "lab.py:f"\n[grid]\nx = {list(range(cells))}\n[cluster]\n{table}')

    def order(self, **orders: float | None) -> None:
        """Set `pace` (seconds a cell), or `hold` (cells from that one on wait), or name one cell.

        That cell is to `hang`, to `grip` the GIL, to `segfault` or to `hog` memory.
        """
        for name, value in orders.items():
            (self.path / "new-order").symlink_to(str(value))
            (self.path / "new-order").replace(self.path / name)

    def calls(self) -> Counter[int]:
        file = self.path / "calls"
        return Counter(map(int, file.read_text().split() if file.exists() else ()))

    def spawn(self, *arguments: Any, **env: str) -> Command:
        self.commands.append(Command([str(argument) for argument in arguments], self.path, env))
        return self.commands[-1]

    def start(self, command: str, *options: Any, before: str = "", **env: str) -> Command:
        """Start an oodsweep command on this lab, after the Python statements in `before`."""
        target = [self.study, "--out", self.out] if command in ("run", "plan", "submit") else [self.out]
        program = ["-c", f"{before}\nfrom oodsweep.cli import main\nmain()"] if before else ["-m", "oodsweep"]
        return self.spawn(sys.executable, *program, command, *target, *options, **env)

    def call(self, command: str, *options: Any, expect: int = 0, **more: str) -> str:
        """Run a command to its end, check the exit status, and return what it printed."""
        code, output = self.start(command, *options, **more).wait()
        assert code == expect, output
        assert "Traceback" not in output or "The end of" in output, output
        return output

    def done(self) -> int:
        """Count the stored cells."""
        with suppress(ValueError):  # the run has not got as far as its memo
            return run_status(self.out)["done"]
        return 0

    def wait_for(self, command: Command, condition: Callable[[], Any]) -> Any:
        """Wait for something that a running command should bring about."""

        def reached() -> Any:
            assert command.process.poll() is None, command.output
            return condition()

        return wait_for(reached)

    def dataset(self) -> xr.Dataset:
        with xr.open_zarr(self.out / "results.zarr", chunks=None) as dataset:
            return dataset.load().drop_vars("seconds")

    def assert_finished(self, cells: int = CELLS) -> None:
        """Check for the dataset of an undisturbed local run, and for no key, lock or draft beside it."""
        xr.testing.assert_equal(self.dataset(), undisturbed().isel(x=slice(cells)))
        self.assert_tidy()

    def assert_failed_alone(self, cell: int) -> None:
        found = self.dataset()
        assert found.status.sel(x=cell) == "failed"
        xr.testing.assert_equal(found.drop_sel(x=cell), undisturbed().isel(x=slice(CELLS)).drop_sel(x=cell))
        self.assert_tidy()

    def assert_tidy(self) -> None:
        assert not [
            file for pattern in (".keys*", "*.pem", "driver.lock", "*.draft*") for file in self.out.rglob(pattern)
        ]

    def close(self) -> None:
        for command in self.commands:
            command.stop()


@contextmanager
def open_lab(path: Path, out: str = "out") -> Iterator[Lab]:
    lab = Lab(path, out)
    try:
        yield lab
    finally:
        lab.close()


@cache
def undisturbed() -> xr.Dataset:
    with tempfile.TemporaryDirectory() as path, open_lab(Path(path)) as lab:
        lab.write(MOST_CELLS)
        lab.call("run", "--workers", 1)
        return lab.dataset()


def assert_closed_to_strangers(processes: list[psutil.Process], *, at_least: int) -> None:
    """Check that each port of these processes speaks TLS, and turns away a client that has no certificate."""
    ports = {
        found.laddr
        for process in processes
        for found in process.net_connections()
        if found.status == psutil.CONN_LISTEN
    }
    assert len(ports) >= at_least
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for host, port in ports:
        assert host == "127.0.0.1", ports
        with socket.create_connection((host, port), PATIENCE) as plain, suppress(ConnectionError):
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            assert not plain.recv(4).startswith(b"HTTP")
        # A Dask server speaks first, so any byte would mean that the client was let in.
        with (
            socket.create_connection((host, port), PATIENCE) as plain,
            context.wrap_socket(plain) as secure,
            suppress(ssl.SSLError, ConnectionError),
        ):
            assert secure.recv(1) == b""
