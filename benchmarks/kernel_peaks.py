"""The share of one core's matrix-product peak that whole detectors reach, counting only the products that they need."""

import numpy as np
from measuring import best_time, header, row
from threadpoolctl import threadpool_limits

from oodsweep.detectors import make_detector

QUERIES = 2000
OPERATIONS = {
    "knn": (np.float32, lambda n, d: n * d * (n + 2 * QUERIES)),
    "md": (np.float64, lambda n, d: d * d * (2 * n + QUERIES + 2 * d / 3)),
    "irwd": (np.float64, lambda n, d: 2000 * d * (n + QUERIES)),
}


def peak(dtype):
    matrix = np.ones((2000, 2000), dtype)
    return 2 * 2000**3 / best_time(lambda: matrix @ (matrix + 0))


def share(label, n, d):
    (dtype, operations), rows = OPERATIONS[label], np.random.default_rng(0).standard_normal((n + QUERIES, d))
    seconds = best_time(lambda: make_detector(label).fit(rows[:n]).predict(rows[n:]))
    return f"{operations(n, d) / seconds / peak(dtype):.0%}"


if __name__ == "__main__":
    make_detector("md").fit(np.eye(9)[:, :2])  # loads SciPy's BLAS, so that the limit reaches it
    with threadpool_limits(1):
        header("detector", "peak", "n = 2,500, d = 750", "n = 20,000, d = 1,000")
        for label, (dtype, _) in OPERATIONS.items():
            top = f"{peak(dtype) / 1e9:.0f} GFLOP/s ({dtype.__name__})"
            row(label, top, share(label, 2500, 750), share(label, 20_000, 1000))
