"""Users' own code: loading it, fingerprinting it, and observing the files that it reads."""

from oodsweep.plugins.loading import Plugin, current_digests, files_read, find_plugin

__all__ = ["Plugin", "current_digests", "files_read", "find_plugin"]
