"""Hold a run folder, as whoever changes its memo must."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.cluster.batch.queue import slurm_job_is_over
from oodsweep.errors import RunError
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.lock import RunLock
from oodsweep.sweep.jobs import clear_leftovers

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way

logger = logging.getLogger("oodsweep")


@contextmanager
def holding(folder: RunFolder) -> Iterator[tuple[RunLock, "Memo"]]:
    """Lock a `folder`, with its memo checked, its log open, and nothing left of a killed driver."""
    folder.refuse_foreign()
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with RunLock(folder.lock, slurm_job_is_over) as lock, folder.open_memo(write=True) as memo:
            memo.verify()
            folder.remove_driver_drafts()
            folder.logs.mkdir(exist_ok=True)
            with _logging_to(folder.logs / "driver.log"):
                clear_leftovers(folder)
                yield lock, memo
    except OSError as error:
        raise RunError(f"the run in {folder.path} stopped: {error}. Finished cells are kept") from error


class _ToRoot(logging.Handler):
    """Passes records on to the handlers that the caller has set up."""

    def emit(self, record: logging.LogRecord) -> None:
        if logging.root.handlers:
            logging.root.handle(record)


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    """Keep a log, and show warnings as well. The caller's own logging gets only the level that it asks for."""
    log = logging.FileHandler(file, encoding="utf-8", delay=True)
    log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    screen = logging.StreamHandler()
    screen.setLevel(logging.WARNING)
    handlers: list[logging.Handler] = [log, screen]
    if logger.propagate:
        handlers.append(_ToRoot(logger.getEffectiveLevel()))
    with closing(log), ExitStack() as stack:
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(logger.setLevel, logger.level)
        logger.propagate = False
        logger.setLevel(logging.INFO)
        for handler in handlers:
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield
