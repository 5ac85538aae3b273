"""Where each tissue lies in a cross-section of an appendix with its fatty mesentery."""

import cmath
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_ttis.demo.geometry import GRID, Array, at, contour, depth, noise, spaced, unit

MUCOSA_DEPTH = 350
FOCUS_RADIUS = 410


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    """Maps of one section. The depths are in pixels; the others are masks or weights to one."""

    below_lumen: Array
    below_wall: Array
    below_surface: Array
    mucosa: Array
    submucosa: Array
    inner_muscle: Array
    outer_muscle: Array
    serosa: Array
    fat: Array
    lymphoid: Array
    germinal: Array
    tumour: Array
    foci: Array
    """The centres of the tumours, each of which lies within `FOCUS_RADIUS` of its own."""

    @property
    def tissue(self) -> Array:
        return (self.below_surface > 0) & (self.below_lumen > 0)


def lay_out(rng: Generator, tumours: int) -> Anatomy:
    """Lay out a section. Each generator gives other folds, follicles and tumour sites."""
    bent = GRID + 42 * (noise(rng, 55) + 1j * noise(rng, 55))
    ragged = noise(rng, 9)
    centre = 2750 + 2600j

    below_wall = depth(_oval(bent - centre, 2560, 2290, -0.45) + 0.0022 * ragged < 1)
    mesentery = (_oval(bent - 5330 - 3150j, 1330, 1130, 0.35) + 0.025 * noise(rng, 14) < 1) | (
        _oval(bent - 4560 - 2850j, 1000, 1650, 0.1) < 1
    )
    whole = ndimage.gaussian_filter(1.0 * (mesentery | (below_wall > 0)), 7) > 0.5
    below_surface = depth(whole)
    below_lumen = depth(~_lumen(rng, bent - centre))

    base = below_lumen - MUCOSA_DEPTH + 10 * ragged
    muscle = below_wall - 540 + 40 * noise(rng, 28) + 5 * ragged
    between = below_wall - 260 + 24 * noise(rng, 22)
    submucosa = (base > 0) & (muscle > 0)

    sites = contour(rng, below_lumen, MUCOSA_DEPTH + 70, 60)
    # Near the muscle a tumour has room to invade, clear of the lumen.
    foci = sites[at(muscle, sites) < np.quantile(at(muscle, sites), 0.6)]
    foci = rng.permutation(foci[spaced(rng, foci, 2.5 * FOCUS_RADIUS)])[:tumours]
    foci += 60 * unit(foci - centre)
    from_focus = np.min([np.abs(GRID - complex(focus)) for focus in foci], axis=0)
    tumour = from_focus < FOCUS_RADIUS - 70 + 50 * np.tanh(noise(rng, 11))

    sites = sites[(at(from_focus, sites) > FOCUS_RADIUS + 300) & (at(muscle, sites) > 190)]
    follicles = germinal = np.full(GRID.shape, np.inf, np.float32)
    lumpy = GRID + 15 * (ragged + 1j * noise(rng, 10))
    for site in sites[spaced(rng, sites, 660)].tolist():
        size, inward = rng.uniform(120, 235), (centre - site) / abs(centre - site)
        angle = cmath.phase(1j * inward)
        follicle = _oval(lumpy - site, rng.uniform(1.1, 1.5) * size, size, angle)
        follicles = np.minimum(follicles, follicle)
        # The dark mantle is thickest towards the lumen.
        core = _oval(lumpy - site + 0.17 * size * inward, size - 60, 0.75 * (size - 60), angle)
        germinal = np.minimum(germinal, core)

    adipose = (below_wall < -10) | ((base > 170) & (muscle > 50) & (noise(rng, 15) > 0.9))
    return Anatomy(
        below_lumen=below_lumen,
        below_wall=below_wall,
        below_surface=below_surface,
        mucosa=(below_lumen > 10) & (base <= 0),
        submucosa=submucosa,
        inner_muscle=(muscle <= 0) & (between > 10),
        outer_muscle=(between < -10) & (below_wall > 70),
        serosa=(below_surface > 8) & ((below_wall < 70) | (np.abs(between) <= 10)),
        fat=adipose & (below_surface > 25) & (follicles > 1.3) & ~tumour,
        lymphoid=np.clip((1.4 - follicles) / 0.7, 0, 1) ** 2.5 * (below_lumen > 40),
        germinal=np.clip((1 - germinal) / 0.2, 0, 1),
        tumour=tumour,
        foci=foci,
    )


def _oval(offset: Array, length: float, width: float, angle: float) -> Array:
    """Below one inside an ellipse."""
    turned = offset * cmath.exp(-1j * angle)
    return np.sqrt((turned.real / length) ** 2 + (turned.imag / width) ** 2)


def _lumen(rng: Generator, offset: Array) -> Array:
    """A star of clefts, between which the mucosa stands in folds."""
    lumen = _oval(offset, 560, 330, -0.45) < 1
    offset = offset + 48 * (noise(rng, 22) + 1j * noise(rng, 22))
    for cleft in np.arange(5) + rng.random() + rng.uniform(-0.12, 0.12, 5):
        angle = 2 * cmath.pi * float(cleft) / 5
        reach = rng.uniform(0.85, 1.05) * (1230 + 190 * cmath.cos(2 * (angle + 0.45)).real)
        tip = cmath.rect(reach, angle)
        lumen |= _oval(offset - tip / 2, reach / 2, 80, angle) < 1
        fork = angle + cmath.pi / 2 + rng.uniform(-0.5, 0.5)
        lumen |= _oval(offset - 0.9 * tip, rng.uniform(120, 330), 62, fork) < 1
    return ndimage.gaussian_filter(1.0 * lumen, 7) > 0.42
