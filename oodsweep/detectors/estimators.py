"""An estimator class for each built-in measure."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from oodsweep._core.parsing import build, parameters, parse_label
from oodsweep.detectors._help import gather_help
from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.heads import read_head
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.registry import BUILT_INS, built_in_name
from oodsweep.errors import InputError

D = TypeVar("D", bound=type[Detector])
ESTIMATORS: dict[str, type[Detector]] = {}


class _BuiltIn(Detector):
    name: ClassVar[str]

    if TYPE_CHECKING:  # the parameters are the measure's, which a type checker cannot follow

        def __init__(self, **params: Any) -> None: ...


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class _HeadDetector(_BuiltIn):
    """A detector that scores through a classifier's last layer.

    Parameters
    ----------
    head : (weight, bias), path, "probe" or "identity"
        The classifier's last layer, with a row of `weight` for each class in sorted order, or an .npz file with those
        two arrays. "probe" fits a logistic regression to the training rows; "identity" says that the rows are logits.
        A given head has seen the training rows, so it has no leave-one-out scores: call `calibrate` after `fit`.
    """

    head: Any = None

    _no_loo = (
        "a given head has seen the training rows, so there are no leave-one-out scores (nor with too few rows for a "
        "probe); call calibrate(X) with validation rows"
    )

    def _head(self) -> Any:
        if self.head is None:
            raise InputError(f'{self.name} needs a head: pass head=(weight, bias), "probe" or "identity"')
        return read_head(self.head)


def _estimator_of(name: str) -> Callable[[D], D]:
    """Give a class the parameters and the description of a built-in measure, so that they are written only there."""
    measure: Any = BUILT_INS[name]

    def complete(cls: Any) -> Any:
        cls.name = name
        cls._measure_type = measure
        cls.__annotations__ = dict(parameters(measure))
        for parameter in parameters(measure):
            setattr(cls, parameter, getattr(measure, parameter))
        ESTIMATORS[name] = dataclass(cls, kw_only=True, repr=False, eq=False)  # type: ignore[call-overload]
        common = [*parameters(Measure), *parameters(Detector)]
        order = [parameter for parameter in parameters(cls) if parameter not in common] + common
        cls.__doc__ = gather_help(measure, cls, {parameter: getattr(cls, parameter) for parameter in order})
        return cls

    return complete


@dataclass(kw_only=True, repr=False, eq=False)
class MeasureDetector(Detector):
    """The estimator of a measure that no label describes: a plug-in's, or one that has its cell's seed.

    Parameters
    ----------
    held : Measure
        The measure. The other parameters are those of `Detector`.
    """

    held: Measure

    def measure(self) -> Measure:
        return self.held


def make_detector(label: str, **options: Any) -> Detector:
    """Build a built-in estimator from its label.

    Parameters
    ----------
    label : str
        As in a study, such as "knn(k=5)".
    **options
        Further parameters, such as `tpr` or `head`.

    Examples
    --------
    >>> import numpy as np
    >>> detector = make_detector("knn(k=5)").fit(np.random.default_rng(0).normal(size=(200, 3)))
    >>> detector.predict([[0, 0, 0], [9, 9, 9]])
    array([ 1, -1])
    """
    parsed = parse_label(label)
    if parsed.source:
        raise InputError(f"{label!r} names a plug-in, which is an estimator already; import it")
    name = built_in_name(parsed.name)
    detector = build(ESTIMATORS[name], parsed.params | options, name)
    detector.measure()
    return detector


def estimator_for(measure: Measure, **options: Any) -> Detector:
    """Build the estimator that scores as a measure does.

    Parameters
    ----------
    measure : Measure
        A built-in or a plug-in, with its cell's seed.
    **options
        The parameters of `Detector`, and `head`, which only a measure that uses one is given.
    """
    if not measure.uses_head:
        options.pop("head", None)
    if BUILT_INS.get(measure.name) is type(measure):
        built_in = ESTIMATORS[measure.name](**asdict(measure), **options)
        if vars(built_in.measure()) == vars(measure):
            return built_in
    return MeasureDetector(held=measure, **options)


@_estimator_of("ed")
class ED(_BuiltIn): ...


@_estimator_of("manhattan")
class Manhattan(_BuiltIn): ...


@_estimator_of("minkowski")
class Minkowski(_BuiltIn): ...


@_estimator_of("cosine")
class Cosine(_BuiltIn): ...


@_estimator_of("correlation")
class Correlation(_BuiltIn): ...


@_estimator_of("sed")
class SED(_BuiltIn): ...


@_estimator_of("md")
class MD(_BuiltIn): ...


@_estimator_of("mdp")
class MDP(_BuiltIn): ...


@_estimator_of("rmd")
class RMD(_BuiltIn): ...


@_estimator_of("residual")
class Residual(_BuiltIn): ...


@_estimator_of("knn")
class KNN(_BuiltIn): ...


@_estimator_of("deep_knn")
class DeepKNN(_BuiltIn): ...


@_estimator_of("lof")
class LOF(_BuiltIn): ...


@_estimator_of("irwd")
class IRWD(_BuiltIn): ...


@_estimator_of("abof")
class ABOF(_BuiltIn): ...


@_estimator_of("minmax_fraction")
class MinMaxFraction(_BuiltIn): ...


@_estimator_of("minmax_distance")
class MinMaxDistance(_BuiltIn): ...


@_estimator_of("subspace")
class Subspace(_BuiltIn): ...


@_estimator_of("msp")
class MSP(_HeadDetector): ...


@_estimator_of("max_logit")
class MaxLogit(_HeadDetector): ...


@_estimator_of("entropy")
class Entropy(_HeadDetector): ...


@_estimator_of("energy")
class Energy(_HeadDetector): ...


@_estimator_of("gen")
class GEN(_HeadDetector): ...


@_estimator_of("kl_matching")
class KLMatching(_HeadDetector): ...


@_estimator_of("react")
class ReAct(_HeadDetector): ...


@_estimator_of("ash")
class ASH(_HeadDetector): ...


@_estimator_of("scale")
class Scale(_HeadDetector): ...


@_estimator_of("dice")
class DICE(_HeadDetector): ...


@_estimator_of("vim")
class ViM(_HeadDetector): ...


@_estimator_of("she")
class SHE(_HeadDetector): ...


@_estimator_of("nnguide")
class NNGuide(_HeadDetector): ...


@_estimator_of("fdbd")
class FDBD(_HeadDetector): ...


@_estimator_of("nci")
class NCI(_HeadDetector): ...
