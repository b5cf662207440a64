"""Ops that pack codes into integers."""

from __future__ import annotations

from .registry import Packing, Rule, declare

declare("__lshift__ __ilshift__ bitwise_left_shift", Rule(packing=Packing.SHIFTS_LEFT))
declare("__rshift__ __irshift__ bitwise_right_shift", Rule(packing=Packing.SHIFTS_RIGHT))
declare("bitwise_and bitwise_or bitwise_xor", Rule(packing=Packing.MERGES))
declare("lt", Rule(packing=Packing.TESTS_SIGN))
declare("bucketize searchsorted", Rule(quantises=True))
