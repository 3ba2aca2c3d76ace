"""The axes of a grid: those that an experiment offers, and the values that a study gives them."""

from oodsweep.sweep.axes.kinds import Axis, Choice, Rows, Seed, Share, name_axis, number_axis, share_axis, value_axis

__all__ = ["Axis", "Choice", "Rows", "Seed", "Share", "name_axis", "number_axis", "share_axis", "value_axis"]
