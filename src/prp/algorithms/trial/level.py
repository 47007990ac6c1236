"""A level is all the candidates of one length in bits. A position counts its tiles.

Checkpoints hold positions, so the order and the size of the tiles are part of their format.
"""

import bisect
from dataclasses import dataclass
from functools import cached_property, lru_cache

from prp.algorithms.trial.classes import Classes, possible_classes, range_of_k
from prp.algorithms.trial.conics import Box, Ring, families
from prp.algorithms.trial.tiles import Part
from prp.modulus import SpecialModulus

MAX_BITS = 95
METHODS = ("linear", "lattice")

_TINY_K = 2**16  # a level that ends below this k is left to Python's integers
_LEAST_SPAN = 9  # in cells; a narrower ring would be mostly edge
_COSETS_PER_ROUND = 2**18

_box = lru_cache(maxsize=1024)(Box)  # since each keeps its mask


@dataclass(frozen=True)
class Level:
    """The factors between 2^(bits - 1) and 2^bits, of a Mersenne or a Wagstaff number.

    The linear method goes through the classes in rising order. The lattice method goes in rounds,
    each with a slice of every box and of the classes that no conic covers. So the speed is
    steady, though some boxes are fuller than others.
    """

    modulus: SpecialModulus
    bits: int
    method: str

    @property
    def ks(self) -> range:
        """No factor has more bits than the number."""
        is_possible = self.bits <= self.modulus.exponent
        return range_of_k(self.modulus, self.bits) if is_possible else range(0)

    @property
    def is_tiny(self) -> bool:
        """Such a level counts as one tile, and needs no engine."""
        return self.ks.stop <= _TINY_K

    @cached_property
    def rings(self) -> tuple[Ring, ...]:
        """Where the lattice method has too few cells for any ring, it is the linear one."""
        rings = tuple(Ring(self.modulus, self.bits, family) for family in families(self.modulus))
        fit = not self.is_tiny and all(min(ring.spans) >= _LEAST_SPAN for ring in rings)
        return rings if self.method == "lattice" and fit else ()

    @cached_property
    def classes(self) -> Classes:
        wanted = possible_classes(self.modulus, only_2_mod_3=bool(self.rings))
        return Classes(self.modulus, self.bits, wanted)

    @cached_property
    def round_shape(self) -> tuple[int, int, int]:
        """The number of rounds, and the tiles that each has of every box and of the classes."""
        if not self.rings:
            return 1, 0, self.classes.tiles
        cosets = max(Box(ring, 0).tiles for ring in self.rings)
        rounds = -(-cosets // _COSETS_PER_ROUND)
        return rounds, -(-cosets // rounds), -(-self.classes.tiles // rounds)

    @cached_property
    def tiles(self) -> int:
        if self.is_tiny:
            return 1
        rounds, of_box, of_classes = self.round_shape
        return rounds * (of_box * sum(ring.boxes for ring in self.rings) + of_classes)

    def locate(self, position: int) -> tuple[Part, range]:
        """Give the part that this tile is in, and the part's own numbers for it and those after it.

        In the last round, the numbers may run past the part's tiles. Those stand for nothing.
        """
        rounds, of_box, of_classes = self.round_shape
        done, tile = divmod(position, self.tiles // rounds)
        for ring in self.rings:
            if tile < ring.boxes * of_box:
                number, tile = divmod(tile, of_box)
                return _box(ring, number), range(done * of_box + tile, (done + 1) * of_box)
            tile -= ring.boxes * of_box
        return self.classes, range(done * of_classes + tile, (done + 1) * of_classes)

    def share(self, position: int) -> float:
        """Give the share of the work that is done. A tile's cost goes with its cells."""
        if not self.rings:
            return position / self.tiles
        rounds, of_box, of_classes = self.round_shape
        sizes = [(ring.boxes * of_box, ring.cells_per_box) for ring in self.rings]
        sizes.append((of_classes, self.classes.usual_cells))
        done, tiles_done = divmod(position, self.tiles // rounds)
        cells_done, cells_per_round = 0, sum(tiles * cells for tiles, cells in sizes)
        for tiles, cells in sizes:
            cells_done += min(tiles, tiles_done) * cells
            tiles_done = max(0, tiles_done - tiles)
        return (done + cells_done / cells_per_round) / rounds

    @property
    def ghz_days(self) -> float:
        """The credit that GIMPS gives for the whole level."""
        constant = 0.01116 if self.bits <= 62 else 0.017832 if self.bits <= 64 else 0.016968
        return constant * 2.0 ** (self.bits - 48) * 1680 / self.modulus.exponent

    def after_class(self, last: int) -> int:
        """For the linear method: give the position at which the classes up to this one are done."""
        if self.is_tiny:
            return 0
        return bisect.bisect(self.classes.classes, last) * self.classes.tiles_per_class
