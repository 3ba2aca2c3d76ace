"""The fork server imports this first: its further imports make many objects and no garbage, so it collects less."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)  # whoever reads the driver's output also waits for this process to end
