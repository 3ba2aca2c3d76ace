"""An estimator class for each built-in measure."""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

from oodsweep._core.parsing import build, parse_label
from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.measures import angles, depth, directions, distances, mahalanobis, neighbours, subspaces
from oodsweep.detectors.registry import MEASURES, make_measure
from oodsweep.errors import InputError

D = TypeVar("D", bound=type[Detector])
ESTIMATORS: dict[str, type[Detector]] = {}


@dataclass_transform(kw_only_default=True, eq_default=False)
def _estimator(cls: D) -> D:
    """Give a class the parameters and the description of both its measure and `Detector`."""
    cls.__doc__ = f"{MEASURES[cls.name].__doc__}\n\n{(Detector.__doc__ or '').partition(chr(10) * 2)[2]}"
    ESTIMATORS[cls.name] = dataclass(cls, kw_only=True, repr=False, eq=False)  # type: ignore[call-overload]
    return cls


def make_detector(label: str, **options: Any) -> Detector:
    """Build an estimator from a label; `options` are further parameters, such as `tpr`.

    >>> import numpy as np
    >>> detector = make_detector("knn(k=5)").fit(np.random.default_rng(0).normal(size=(200, 3)))
    >>> detector.predict([[0, 0, 0], [9, 9, 9]])
    array([ 1, -1])
    """
    parsed = parse_label(label)
    if parsed.source:
        raise InputError(f"{label!r} names a plug-in, which is an estimator already; import it")
    cls = ESTIMATORS[make_measure(parsed._replace(params={})).name]
    detector = build(cls, parsed.params | options, cls.name)
    detector.check()
    return detector


@_estimator
class ED(Detector, distances.EuclideanDistance): ...


@_estimator
class Manhattan(Detector, distances.ManhattanDistance): ...


@_estimator
class Minkowski(Detector, distances.MinkowskiDistance): ...


@_estimator
class Cosine(Detector, directions.CosineDistance): ...


@_estimator
class Correlation(Detector, directions.CorrelationDistance): ...


@_estimator
class SED(Detector, distances.StandardizedEuclidean): ...


@_estimator
class MD(Detector, mahalanobis.Mahalanobis): ...


@_estimator
class MDP(Detector, mahalanobis.PooledMahalanobis): ...


@_estimator
class RMD(Detector, mahalanobis.RelativeMahalanobis): ...


@_estimator
class Residual(Detector, subspaces.ResidualLength): ...


@_estimator
class KNN(Detector, neighbours.NearestNeighbours): ...


@_estimator
class LOF(Detector, neighbours.LocalOutlierFactor): ...


@_estimator
class IRWD(Detector, depth.RankDepth): ...


@_estimator
class ABOF(Detector, angles.AngleFactor): ...


@_estimator
class MinMaxFraction(Detector, distances.BoxFraction): ...


@_estimator
class MinMaxDistance(Detector, distances.BoxDistance): ...


@_estimator
class Subspace(Detector, subspaces.SubspaceAngle): ...
