"""Paint each tissue of a section as haematoxylin and eosin stain it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import Voronoi

from napari_ttis.core.progress import report
from napari_ttis.demo.anatomy import FOCUS_RADIUS, MUCOSA_DEPTH, Anatomy, lay_out
from napari_ttis.demo.canvas import GLASS, Canvas, Colour
from napari_ttis.demo.geometry import (
    GRID,
    Array,
    at,
    columns,
    contour,
    follow,
    headings,
    nearest,
    noise,
    outline,
    packed,
    scatter,
    spaced,
    unit,
    uphill,
)

NUCLEUS = (108, 62, 146)
LYMPHOCYTE = (90, 50, 136)
OPEN_CHROMATIN = (165, 128, 190)
CYTOPLASM = (200, 142, 196)
MUCIN = (236, 226, 241)
COLLAGEN = (229, 166, 203)
MUSCLE = (212, 134, 182)
BLOOD = (208, 84, 116)
CLEFT = (245, 236, 244)


def draw_section(seed: int, *, tumours: int = 1) -> tuple[Array, Anatomy]:
    """The RGB pixels of one section, and what lies where in them."""
    rng = np.random.default_rng(seed)
    anatomy = lay_out(rng, tumours)
    canvas = Canvas(rng)
    painters = (_ground, _stroma, _muscle, _fat, _vessels, _lymphocytes, _crypts, _tumour)
    for done, paint in enumerate(painters, start=1):
        report(done / (len(painters) + 2))
        paint(canvas, anatomy)
    return canvas.scan(anatomy.tissue), anatomy


def _ground(canvas: Canvas, anatomy: Anatomy) -> None:
    for region, colour in (
        ((anatomy.submucosa | anatomy.serosa) & ~anatomy.fat, (242, 221, 234)),
        (anatomy.inner_muscle, (225, 162, 199)),
        (anatomy.outer_muscle, (228, 170, 203)),
        (anatomy.mucosa, (218, 172, 208)),
        (anatomy.tumour, (222, 182, 214)),
    ):
        canvas.dab(GRID[region], colour, 7, 7, vary=0.04)


def _fibres(
    canvas: Canvas, weight: Array, flow: Array, colour: Colour, gap: float, width: float
) -> None:
    starts = scatter(canvas.rng, weight, gap)
    path = follow(flow, starts, canvas.rng.choice([-11, 11], len(starts)), 5).T
    widths = np.outer(canvas.rng.lognormal(0, 0.4, len(starts)), [0.7, 1, 1, 0.7]) * width
    middles, directions = (path[:, 1:] + path[:, :-1]) / 2, unit(np.diff(path))
    canvas.dab(middles, colour, 12, widths, directions, opacity=0.65)


def _spindle_nuclei(canvas: Canvas, weight: Array, flow: Array, gap: float) -> None:
    points = scatter(canvas.rng, weight, gap)
    canvas.dab(points, NUCLEUS, 6, 1.4, unit(at(flow, points)), opacity=0.8, vary=0.25)


def _mesh(canvas: Canvas, weight: Array, region: Array, gap: float) -> tuple[Array, Array]:
    """The middles and half-spans of the borders between polygonal cells that fill `region`."""
    cells = Voronoi(columns(packed(canvas.rng, weight, gap)))
    ridges = np.array(cells.ridge_vertices)
    start, end = (cells.vertices @ [1, 1j])[ridges[ridges.min(axis=1) >= 0]].T
    inside = at(region, start) & at(region, end) & (np.abs(end - start) < 2.5 * gap)
    return (start + end)[inside] / 2, (end - start)[inside] / 2


def _stroma(canvas: Canvas, anatomy: Anatomy) -> None:
    rng = canvas.rng
    around = unit(
        uphill(anatomy.below_lumen) / (50 + np.abs(anatomy.below_lumen - MUCOSA_DEPTH))
        - uphill(anatomy.below_wall) / (50 + np.abs(anatomy.below_wall - 540))
    )
    flow = 1j * around * np.exp(0.4j * noise(rng, 1.3) + 0.3j * noise(rng, 7))
    loose = (anatomy.submucosa | anatomy.serosa) & ~anatomy.fat & (anatomy.below_surface > 35)
    density = loose * (1 - anatomy.lymphoid) * np.exp(0.5 * noise(rng, 3) + 0.4 * noise(rng, 14))
    _fibres(canvas, density, flow, COLLAGEN, 17, 1.7)
    _fibres(canvas, density, flow, (222, 132, 182), 42, 1.1)
    _fibres(canvas, loose * (1 - anatomy.lymphoid), flow, CLEFT, 45, 1.6)
    _spindle_nuclei(canvas, loose, flow, 38)

    thin_muscle = np.abs(anatomy.below_lumen - MUCOSA_DEPTH - 12) < 17
    flow = 1j * uphill(anatomy.below_lumen)
    _fibres(canvas, thin_muscle & (anatomy.lymphoid < 0.2), flow, MUSCLE, 13, 1.5)

    flow = 1j * uphill(anatomy.below_surface)
    capsule = np.abs(anatomy.below_surface - 20) < 18
    _fibres(canvas, capsule, flow, COLLAGEN, 11, 1.5)
    _spindle_nuclei(canvas, np.abs(anatomy.below_surface - 6) < 5, flow, 18)


def _muscle(canvas: Canvas, anatomy: Anatomy) -> None:
    """Draw muscle: the inner coat cut along its fibres, and the outer across its bundles."""
    rng, inner, outer = canvas.rng, anatomy.inner_muscle, anatomy.outer_muscle
    flow = 1j * uphill(anatomy.below_wall) * np.exp(0.1j * noise(rng, 3) + 0.13j * noise(rng, 12))
    _fibres(canvas, inner, flow, MUSCLE, 16, 2.0)
    _fibres(canvas, inner, flow, (238, 190, 215), 28, 0.9)
    _spindle_nuclei(canvas, inner, flow, 24)
    septa = follow(flow, scatter(rng, inner, 105), 9, 44)
    taper = np.outer(np.hanning(44), rng.lognormal(0.9, 0.55, septa.shape[1])) * at(inner, septa)
    canvas.dab(septa, CLEFT, 11, taper, unit(at(flow, septa)), opacity=0.6)

    canvas.dab(scatter(rng, outer, 7), MUSCLE, 4.2, 3.0, opacity=0.7)
    canvas.dab(scatter(rng, outer, 23), NUCLEUS, 2.1, 1.7, opacity=0.85, vary=0.22)
    for gap, width, opacity in ((28, 0.8, 0.5), (85, 2.6, 0.7)):
        middles, spans = _mesh(canvas, ndimage.maximum_filter(outer, 15), outer, gap)
        lengths = 1.2 * np.abs(spans)
        canvas.dab(middles, (243, 216, 231), lengths, width, unit(spans), opacity=opacity, vary=0.2)


def _fat(canvas: Canvas, anatomy: Anatomy) -> None:
    rng, region = canvas.rng, ndimage.maximum_filter(anatomy.fat, 5)
    wider = ndimage.maximum_filter(region, 41)
    middles, spans = _mesh(canvas, wider * np.exp(0.5 * noise(rng, 6)), region, 38)
    canvas.dab(middles, (216, 152, 194), 1.3 * np.abs(spans), 1.1, unit(spans), vary=0.1)
    canvas.dab(middles + 0.85 * spans, COLLAGEN, 6, 2.0, unit(spans), opacity=0.8, vary=0.3)
    canvas.dab(middles - 0.85 * spans, COLLAGEN, 6, 2.0, unit(spans), opacity=0.8, vary=0.3)
    canvas.dab(middles[::7], NUCLEUS, 4, 1.5, unit(spans[::7]))
    canvas.dab((middles + spans)[3::23], BLOOD, 3.5, 2.8)

    lobules = noise(rng, 26)
    septa = region & (np.abs(lobules) < 0.07) & (anatomy.below_surface > 35)
    flow = 1j * uphill(lobules) * np.exp(0.2j * noise(rng, 1.5))
    _fibres(canvas, septa, flow, COLLAGEN, 11, 1.5)
    _spindle_nuclei(canvas, septa, flow, 28)


def _vessels(canvas: Canvas, anatomy: Anatomy) -> None:
    rng = canvas.rng
    roomy = ndimage.minimum_filter(anatomy.submucosa & (anatomy.lymphoid == 0), 13)
    mesentery = (anatomy.below_wall < -230) & (anatomy.below_surface > 330)
    small = scatter(rng, roomy | (anatomy.serosa & (anatomy.below_surface > 45)), 210)
    medium, large = packed(rng, roomy * 5, 330), packed(rng, mesentery * 3, 520)
    flow = 1j * uphill(anatomy.below_wall)
    for centres, size in ((small, 13), (medium, 36), (large, 95)):
        for centre, along in zip(centres, at(flow, centres), strict=True):
            _vessel(canvas, centre, along * np.exp(0.4j * rng.normal()), size)


def _vessel(canvas: Canvas, centre: complex, along: complex, size: float) -> None:
    """A round, thick-walled artery or a flattened, thin-walled vein."""
    rng = canvas.rng
    radius, artery = size * rng.uniform(0.6, 1.35), rng.random() < 0.45
    stretch, bore = (rng.uniform(1, 1.3), 0.52) if artery else (rng.uniform(1.4, 2.2), 0.8)
    dents = rng.normal(0, 0.03 if artery else 0.08, 2) * headings(rng, 2)

    def ring(inner: float, outer: float, gap: float) -> tuple[Array, Array]:
        count = 1 + int(np.pi * stretch * (outer**2 - inner**2) * (radius / gap) ** 2)
        turn = headings(rng, count)
        reach = radius * np.sqrt(rng.uniform(inner**2, outer**2, count))
        reach *= 1 + (dents[0] * turn**3 + dents[1] * turn**4).real
        points = centre + along * reach * (stretch * turn.real + 1j * turn.imag)
        return points, unit(along * (1j * turn.real - stretch * turn.imag))

    length = min(12, 0.45 * radius)
    for (points, direction), colour, half_length, half_width in (
        (ring(0, 1.3, 4.5), (238, 190, 215), length, 2.4),
        (ring(1, 1.4, 7), COLLAGEN, length, 1.2),
        (ring(bore, 1, 3.5), MUSCLE, length, 1.5),
        (ring(bore, 1, 14), NUCLEUS, 4.5, 1.2),
        (ring(0, bore - 2 / radius, 2), CLEFT, 3, 2.5),
    ):
        canvas.dab(points, colour, half_length, half_width, direction)
    cells, _ = ring(0, bore - 3 / radius, 2.9)
    settled = ((cells - centre) / along).imag < radius * rng.uniform(0, 1.2)
    canvas.dab(cells[settled], BLOOD, 2.7, 2.2, opacity=0.9)


def _lymphocytes(canvas: Canvas, anatomy: Anatomy) -> None:
    rng = canvas.rng
    canvas.dab(scatter(rng, anatomy.mucosa, 17), CLEFT, 5, 1.6, opacity=0.7, vary=0.3)
    canvas.dab(scatter(rng, anatomy.mucosa, 14), MUSCLE, 5, 2.2, opacity=0.5, vary=0.3)
    canvas.dab(scatter(rng, anatomy.mucosa, 48), BLOOD, 3.2, 2.2, opacity=0.8, vary=0.25)
    canvas.dab(scatter(rng, anatomy.lymphoid**2, 6), (190, 150, 204), 7, 6, opacity=0.6, vary=0.06)
    canvas.dab(scatter(rng, anatomy.germinal, 6), (216, 180, 214), 7, 6, opacity=0.7, vary=0.06)
    halo = ndimage.uniform_filter(anatomy.lymphoid, 35).clip(0) * anatomy.submucosa
    sparse = (0.24 * anatomy.mucosa + 0.4 * halo + 0.005 * anatomy.submucosa) * (
        1 - anatomy.lymphoid
    )
    sparse *= np.exp(0.4 * noise(rng, 8))
    canvas.dab(packed(rng, sparse, 6), NUCLEUS, 3.0, 2.2, opacity=0.9, vary=0.2)
    mantle = anatomy.lymphoid * (1 - 0.95 * anatomy.germinal)
    canvas.dab(packed(rng, mantle, 4.6), LYMPHOCYTE, 2.4, 2.2, opacity=0.88, vary=0.12)
    _open_nuclei(canvas, packed(rng, anatomy.germinal, 8.5), 3.6, 3.0)
    canvas.dab(scatter(rng, anatomy.germinal, 55), MUCIN, 7, 6, opacity=0.85)


def _open_nuclei(canvas: Canvas, points: Array, length: float, width: float) -> None:
    """Large nuclei of uneven size, with a dark rim, a pale middle and a nucleolus."""
    size, turn = canvas.rng.lognormal(0, 0.17, len(points)), headings(canvas.rng, len(points))
    canvas.dab(points, NUCLEUS, length * size, width * size, turn, opacity=0.9, vary=0.1)
    canvas.dab(points, OPEN_CHROMATIN, 0.65 * length * size, 0.6 * width * size, turn, opacity=0.7)
    canvas.dab(points + turn, LYMPHOCYTE, 0.9, 0.9)


def _crypts(canvas: Canvas, anatomy: Anatomy) -> None:
    """Test-tube glands, which wander out of the plane of the cut and so break into ovals."""
    rng, below = canvas.rng, anatomy.below_lumen
    downward = uphill(below)
    flow = downward * np.exp(0.1j * noise(rng, 6))
    middles = contour(rng, below, 0.5 * MUCOSA_DEPTH, 8)
    middles = middles[spaced(rng, middles, 62)]
    path = np.concatenate([follow(flow, middles, -6, 36)[:0:-1], follow(flow, middles, 6, 26)])
    in_plane = ndimage.gaussian_filter1d(rng.normal(0, 4.2, path.shape), 5, axis=0, mode="wrap")
    deep = at(below, path)
    radii = rng.uniform(22, 27, len(middles)) + 1.5 * np.tanh(in_plane) + deep / 50
    room = (at(anatomy.lymphoid, path) < 0.12) & ~at(anatomy.tumour, path)
    shown = room & (deep > 4) & (deep < MUCOSA_DEPTH - 40)
    tubes = shown & (in_plane > -0.6)
    centres, radii = path[tubes], radii[tubes]
    # Gaps between the tubes take glands that are cut across.
    spare = packed(rng, (below > 85) & (below < MUCOSA_DEPTH - 40) & ~anatomy.tumour, 14)
    spare = spare[nearest(centres, spare)[0] > 54]
    spare = spare[at(anatomy.lymphoid, spare) < 0.12]
    spare = spare[spaced(rng, spare, 59)]
    centres = np.concatenate([centres, spare])
    radii = np.concatenate([radii, rng.uniform(24, 31, len(spare))])

    surface = contour(rng, below, 30, 3.5)
    surface = surface[nearest(centres, surface)[0] > 20]
    outward = -unit(at(downward, surface))
    canvas.dab(centres, CLEFT, radii + 2, radii + 2, opacity=0.25, vary=0)
    canvas.dab(surface + 12 * outward, CYTOPLASM, 15, 13, outward, vary=0.03)
    walls = np.minimum(radii, at(below, centres))  # No crypt stands proud of the surface.
    canvas.dab(centres, CYTOPLASM, walls, walls, vary=0.02)
    # Where crypts crowd into one another, their shared walls are cut at a slant.
    slanted = centres + radii * 0.7 * headings(rng, len(centres))
    canvas.dab(slanted, NUCLEUS, 3.6, 2.2, opacity=0.55)
    bases, inward = outline(rng, centres, radii, 3.8)
    buried = at(below, bases) > 24
    _epithelium(canvas, bases[buried], inward[buried], goblet_share=0.42)
    _epithelium(canvas, surface, outward, goblet_share=0.14)
    bore = 0.1 * radii + 4 * np.exp(-at(below, centres) / 50)
    canvas.dab(centres, GLASS, bore + 1, bore)
    mouths = centres[at(below, centres) < 11]
    opening = -unit(at(downward, mouths))
    canvas.dab(mouths + 12 * opening, GLASS, 17, 9, opening)


def _epithelium(canvas: Canvas, bases: Array, apical: Array, goblet_share: float) -> None:
    """Columnar cells, each with its nucleus at the base and some with a goblet of mucin."""
    rng = canvas.rng
    canvas.dab(bases + 11 * apical, (190, 126, 188), 12, 1.4, apical, opacity=0.6)
    goblet = rng.random(len(bases)) < goblet_share
    canvas.dab((bases + 17 * apical)[goblet], MUCIN, 6.5, 4, apical[goblet], opacity=0.9)
    lift = rng.normal(5.5, 1.1, len(bases))
    canvas.dab(bases + lift * apical, NUCLEUS, 4.6, 2.0, apical, opacity=0.92)


def _tumour(canvas: Canvas, anatomy: Anatomy) -> None:
    """Crowded, fused glands with large dark nuclei, in a reactive stroma."""
    rng, region = canvas.rng, anatomy.tumour
    swirl = np.exp(1.3j * noise(rng, 7))
    _fibres(canvas, region, swirl, (216, 166, 206), 13, 1.8)
    _spindle_nuclei(canvas, region, swirl, 18)
    seeds = packed(rng, ndimage.minimum_filter(region, 3) * 4.0, 66)
    centres = follow(swirl, seeds, rng.uniform(-6.5, 6.5, len(seeds)), 14)
    swelling = ndimage.gaussian_filter1d(rng.normal(0, 13, centres.shape), 2, axis=0)
    radii = (rng.uniform(22, 38, len(seeds)) + swelling).clip(13)
    reach = nearest(anatomy.foci, centres.ravel())[0].reshape(centres.shape) + radii
    inside = (reach < FOCUS_RADIUS - 10) & at(region, centres)
    centres, radii = centres[inside], radii[inside]
    canvas.dab(centres, CLEFT, radii + 2, radii + 2, opacity=0.15, vary=0)
    canvas.dab(centres, (180, 116, 180), radii, radii, vary=0.03)
    cells = packed(rng, ndimage.maximum_filter(region, 9), 9.5)
    distance, disc = nearest(centres, cells)
    _open_nuclei(canvas, cells[distance < radii[disc] - 5], 5.6, 4.0)
    bases, inward = outline(rng, centres, radii, 7)
    lift = rng.uniform(6, 12, len(bases))
    canvas.dab(bases + lift * inward, LYMPHOCYTE, 6.5, 2.7, inward, opacity=0.8, vary=0.2)
    lumina, bore = centres[radii > 30], radii[radii > 30] - 27
    canvas.dab(lumina, (196, 128, 186), bore + 5, bore + 5)
    canvas.dab(lumina, CLEFT, bore, bore)
    debris = lumina[bore > 10] + 4 * headings(rng, (bore > 10).sum())
    canvas.dab(debris, MUSCLE, 4, 2.5, opacity=0.7, vary=0.4)
