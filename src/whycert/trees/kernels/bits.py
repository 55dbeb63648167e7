"""Bitsets in 64-bit words."""

import numpy as np

from whycert.compiler import inlined, popcount
from whycert.trees.model.arrays import Longs, Mask

WORD_BITS = 64


def pack_bits(flags: Mask) -> Longs:
    """Lines of flags as lines of words, the first flag in the lowest bit. Spare bits are 0."""
    *lines, count = flags.shape
    packed = np.zeros((*lines, -(-count // WORD_BITS) * 8), np.uint8)
    packed[..., : -(-count // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<i8")


@inlined
def lowest_bit(word: int) -> int:
    """The position of the lowest set bit of a positive word."""
    return popcount((word & -word) - 1)  # type: ignore[no-any-return]
