"""Telling from the stack on whose behalf a file is opened, or a module imported."""

import enum
import sys
from collections.abc import Iterator
from types import FrameType

from oodsweep.plugins.installed import is_installed_file

# What these read is not data: modules, an installed package's settings, logs, and source lines for tracebacks.
_MACHINERY: tuple[str, ...] = ("importlib.metadata", "importlib_metadata", "inspect", "linecache", "logging.handlers")
_MACHINERY += ("numba", "pkg_resources", "tempfile")
# These open a file each time that they are asked for it.
_PLAIN_READERS = sys.stdlib_module_names | {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "torch", "xarray", "zarr"}
_PLAIN_READERS |= {"PIL", "imageio", "joblib", "skimage", "torchvision", "yaml"}


class Caller(enum.Enum):
    """Who opens a file: the user's code or a plain reader, a package that might cache it, or Python's machinery."""

    USER = enum.auto()
    LIBRARY = enum.auto()
    MACHINERY = enum.auto()


def is_inner_step() -> bool:
    """Say whether a folder is looked at in order to make it, or for a pattern, which is the dependency then."""
    for frame in outer_frames():
        if not is_installed_file(frame.f_code.co_filename):
            return False
        if module_name(frame) == "glob" or frame.f_code.co_name in ("_select_from", "makedirs", "mkdir"):
            return True
    return False


def find_caller() -> Caller:
    """Say what stands between the user's code and the file."""
    caller = Caller.USER
    for frame in outer_frames():
        file = frame.f_code.co_filename
        if not is_installed_file(file):
            break
        module = module_name(frame)
        if file == "<frozen importlib._bootstrap>" or module.startswith(_MACHINERY):
            return Caller.MACHINERY
        if module.partition(".")[0] not in _PLAIN_READERS and file != "<frozen importlib._bootstrap_external>":
            caller = Caller.LIBRARY
    return caller


def is_users_import() -> bool:
    """Say whether the import in progress was asked for by the user's code, and not by a package."""
    for frame in outer_frames():
        if not module_name(frame).startswith(("importlib", "_frozen_importlib")):
            return not is_installed_file(frame.f_code.co_filename)
    return False


def is_loading_library() -> bool:
    """Say whether this thread is running the top level of an installed module."""
    for frame in outer_frames():
        if frame.f_code.co_name == "<module>":
            return is_installed_file(frame.f_code.co_filename)
        if not is_installed_file(frame.f_code.co_filename):
            break
    return False


def outer_frames() -> Iterator[FrameType]:
    """Yield this thread's frames, from the inside out, without those of this package."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not module_name(frame).startswith(__package__):
            yield frame
        frame = frame.f_back


def module_name(frame: FrameType) -> str:
    """Return the name of the module in which a `frame` runs."""
    return frame.f_globals.get("__name__") or ""
