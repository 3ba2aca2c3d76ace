"""What a run folder keeps so that it explains itself: the study, the plug-ins' text, versions and the date."""

import datetime
import hashlib
import importlib.metadata
import json
import platform

import oodsweep
from oodsweep._core.atomic import write_whole
from oodsweep.plugins import Plugin
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.grid import Grid
from oodsweep.sweep.study import Study

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "xarray", "zarr")


def keep_provenance(folder: RunFolder, study: Study, grid: Grid) -> dict[str, str]:
    """Copy a `study` and the code of its `grid` into a `folder`, and return the dataset's attributes about them."""
    as_toml, as_json = folder.study_copies
    if study.text:
        write_whole(as_toml, study.text)
        as_json.unlink(missing_ok=True)
    else:
        write_whole(as_json, grid.layout.attrs["study"])
        as_toml.unlink(missing_ok=True)
    versions = {"oodsweep": oodsweep.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {
        "versions": json.dumps(versions),
        "plugins": json.dumps([_keep_sources(folder, plugin) for plugin in _plugins(grid)]),
        "date": datetime.date.today().isoformat(),
    }


def _plugins(grid: Grid) -> list[Plugin]:
    """List the grid's plug-ins, each once, whatever its parameters."""
    used = {id(plugin): plugin for side in (grid.groups, grid.members) for one in side for plugin in one.plugins}
    return list({(plugin.name, plugin.fingerprint): plugin for plugin in used.values()}.values())


def _keep_sources(folder: RunFolder, plugin: Plugin) -> dict[str, object]:
    hashes = {}
    for name, text in plugin.sources.items():
        copy = folder.sources / plugin.fingerprint / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_whole(copy, text)
        hashes[name] = hashlib.sha256(text.encode()).hexdigest()
    return {"name": plugin.name, "fingerprint": plugin.fingerprint, "sha256": hashes}
