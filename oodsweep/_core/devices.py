"""The torch device on which the neighbour search finds its candidates."""

from oodsweep.errors import InputError

_default: str | None = None


def require_device(name: str) -> None:
    """Raise `InputError` unless torch can compute on a device.

    Parameters
    ----------
    name
        Torch's name for it: "cuda", "cuda:1" or "cpu".
    """
    try:
        import torch
    except ImportError:
        raise InputError(f"the device {name!r} needs torch, which is not installed") from None
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    # The search is exact only if it knows how a product is rounded, which it does for these two.
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f'a device is "cuda", "cuda:N" or "cpu", not {name!r}')
    if device.type == "cuda":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (device.index or 0) >= count:
            raise InputError(f"the device {name!r} is missing: torch sees {count} GPUs here")


def set_default_device(name: str | None) -> None:
    """Choose the device of this process, for all training rows that name none.

    Parameters
    ----------
    name
        Torch's name for it, or None for NumPy.
    """
    global _default
    if name is not None:
        require_device(name)
    _default = name


def default_device() -> str | None:
    """Return the device of this process, or None for NumPy."""
    return _default
