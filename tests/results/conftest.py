"""Synthetic datasets of every experiment, read back lazily from Zarr as the commands read them."""

import json

import numpy as np
import pytest
import xarray as xr

IRWD = "irwd(n_proj=100, seed=42)"
MARKUP = "<b>$x_$</b></script><img src=x onerror=alert(1)>"


def build(experiment, grid, further, variables):
    """Fill each variable, given with its further dimensions, with numbers that differ in every cell."""
    rng = np.random.default_rng(0)
    study = json.dumps({"experiment": experiment, "grid": grid})
    ds = xr.Dataset(coords=grid | further, attrs={"experiment": experiment, "study": study})
    for name, extra in variables.items():
        dims = (*grid, *extra)
        ds[name] = dims, rng.uniform(0.5, 1, [ds.sizes[dim] for dim in dims]), {"long_name": f"Long {name}"}
    ds["status"] = tuple(grid), np.full([len(values) for values in grid.values()], "done", object)
    return ds


def blank(ds, status, **cells):
    ds["status"].loc[cells] = status
    for values in ds.data_vars.values():
        if values.dtype.kind == "f":
            values.loc[cells] = np.nan


def make_detection():
    grid = {
        "generator": ["gaussian", "uniform"],
        "n": [100, 1000],
        "d": [10, 50, 250, 1000],
        "h": [1.0, 4.0, 8.0],
        **{"f_corr": [0.0, 0.3], "g_corr": [0.2], "f_var": [0.0], "g_var": [1.0]},
        "seed": [0, 1, 2],
        "detector": ["ed", "md", "knn", "knn(k=5)", IRWD],
    }
    further = {"calibration": ["train", "loo"], "tpr": [0.95, 0.99], "split": ["train", "known"], "quantile": [0, 0.5]}
    variables = {"seconds": (), "aupr_in": (), "auroc": (), "sensitivity": ("calibration", "tpr")}
    ds = build("detection", grid, further, variables | {"score_quantile": ("split", "quantile")})
    blank(ds, "undefined", detector="md", n=100, d=[250, 1000])
    blank(ds, "pending", detector="knn", d=50, seed=2)
    return ds


def make_features():
    grid = {"representation": ["bert", "tfidf"], "seed": [0, 1], "detector": ["sed", "knn", "md"]}
    further = {"unknown_set": ["news", "chat"], "label": ["cat", "dog", "eel", "fox", MARKUP]}
    per_class, overall = ("unknown_set", "label"), ("unknown_set",)
    variables = {"auroc": per_class, "fpr95_in": per_class, "overall_auroc": overall, "overall_fpr95_in": overall}
    ds = build("features", grid, further, variables | {"class_variance": ("label",), "undefined_classes": ()})
    ds["class_status"] = xr.full_like(ds["class_variance"], "done", object)
    ds["auroc"].loc[{"label": "dog"}] = 0.25
    ds["fpr95_in"].loc[{"label": "fox"}] = 1.0
    ds["undefined_classes"][:] = 0
    small = {"representation": "tfidf", "detector": "md"}
    ds["undefined_classes"].loc[small] = 1
    ds["class_status"].loc[small | {"label": "eel"}] = "undefined"
    for name in ("auroc", "fpr95_in"):
        ds[name].loc[small | {"label": "eel"}] = ds[f"overall_{name}"].loc[small] = np.nan
    return ds


def make_overlap():
    ds = build("overlap", {"n": [10, 100, 1000], "d": [1, 10], "seed": [0, 1]}, {}, {"log10_iou": (), "iou": ()})
    ds["iou"].loc[{"n": 10, "d": 10}] = [1e-200, 3e-200]
    ds["log10_iou"].loc[{"n": 10, "d": 1, "seed": 0}] = -np.inf
    return ds


def make_tied():
    """n follows from two axes, and rows from one."""
    grid = {"d": [10, 20, 40], "seed": [0, 1, 2], "detector": ["md(shrinkage=0.001)", "knn(k=$k)", "knn(k=9)"]}
    ds = build("detection", grid | {"ratio": [0.5, 2.0], "k": [1, 5]}, {}, {"auroc": (), "fpr95_in": ()})
    return ds.assign_coords(n=(ds.d * ds.ratio).astype(int), rows=2 * ds.d)


def make_benchmark():
    """A features run with groups of unknown sets, and an axis to tune."""
    grid = {
        "representation": ["bert"],
        "seed": [0, 1, 2],
        "detector": ["md", "knn(k=$k)", "lof(k=$k)"],
        "k": [1, 5, 25],
    }
    further = {"unknown_set": ["a", "b", "c", "d"], "label": [0, 1, 2]}
    overall = dict.fromkeys(["overall_auroc", "overall_fpr95_in"], ("unknown_set",))
    variables = {"auroc": ("unknown_set", "label"), "validation_auroc": (), "id_accuracy": (), "undefined_classes": ()}
    ds = build("features", grid, further, variables | overall)
    for name in [*variables, *overall]:
        ds[name].loc[{"detector": "md"}] = ds[name].sel(detector="md", k=1, drop=True)
    ds["undefined_classes"][:] = 0
    ds["class_status"] = xr.full_like(ds["auroc"].isel(unknown_set=0, drop=True), "done", object)
    ds["class_status"].loc[{"label": 2}] = "absent"
    ds["auroc"].loc[{"label": 2}] = np.nan
    return ds.assign_coords(unknown_group=("unknown_set", ["near", "far", "near", ""]))


def make_odd_values():
    grid = {"flag": [False, True], "p": [1.0, 2.0, np.inf], "limit": ["None", "1", "1.0"]}
    return build("mine:f", grid, {"rank": [1, 2, 3]}, {"spectrum": ("rank",)})


def make_pending():
    ds = make_detection()
    blank(ds, "pending")
    return ds


MAKERS = {
    "detection": make_detection,
    "features": make_features,
    "overlap": make_overlap,
    "tied": make_tied,
    "benchmark": make_benchmark,
    "odd_values": make_odd_values,
    "pending": make_pending,
    "one_cell": lambda: make_detection().isel(dict.fromkeys(make_detection()["status"].dims, slice(1))),
    "only_seeds": lambda: build("mine:f", {"seed": [0, 1, 2]}, {}, {"loss": ()}),
    "own": lambda: build("mine:f", {"x": [1, 2, 3], "label": [MARKUP, "=1+1", "_a, b"]}, {}, {"loss": ()}),
    "wide": lambda: build("mine:f", {"a": list(range(60)), "b": list(range(20)), "c": [True, False]}, {}, {"y": ()}),
}


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Open one of the datasets above by name."""
    root = tmp_path_factory.mktemp("datasets")

    def open_lazily(name):
        if not (root / name).exists():
            MAKERS[name]().to_zarr(root / name, zarr_format=2)
        return xr.open_zarr(root / name, chunks=None)

    return open_lazily


@pytest.fixture(params=MAKERS)
def any_dataset(request, stored):
    return stored(request.param)


@pytest.fixture
def detection(stored):
    return stored("detection")


@pytest.fixture
def features(stored):
    return stored("features")


@pytest.fixture
def tied(stored):
    return stored("tied")


@pytest.fixture
def benchmark(stored):
    return stored("benchmark")


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def corner():
    """Leaves d, seed and detector of `detection` open."""
    return {"generator": "gaussian", "n": 100, "h": 8, "f_corr": 0.3}
