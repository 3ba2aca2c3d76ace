"""Users' own code: loading it, fingerprinting it, and observing the files that it reads.

A cell's key holds what the driver can know: `Plugin.context`. What the code reads when it runs is observed on the
worker (`files_read`), stored with the result, and checked before the next run (`current_digests`).
"""

from oodsweep.plugins.loading import find_plugin
from oodsweep.plugins.plugin import Plugin, current_digests, files_read

__all__ = ["Plugin", "current_digests", "files_read", "find_plugin"]
