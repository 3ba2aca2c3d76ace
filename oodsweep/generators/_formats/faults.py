"""Name the file in whatever goes wrong while it is read."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oodsweep.errors import InputError


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turn our own and the parsers' complaints about a file into `InputError("<path>: <cause>")`."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in a spreadsheet)") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: is damaged, or not a {path.suffix} file ({error})") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).strip()}") from error


@contextmanager
def library_faults() -> Iterator[None]:
    """Report whatever a format's library raises on a bad file, since they share no type of error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"is damaged, or not of the type that its name says ({cause})") from error
