"""Where rows come from: simulated draws, feature files and encoders.

The modules are imported one by one, since a simulated sweep needs neither pandas nor the readers.
"""

__all__ = ["class_labels", "corpora", "encoders", "energy", "files", "heads", "representations", "simulated"]
