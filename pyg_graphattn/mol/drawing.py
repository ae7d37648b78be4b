"""Pictures of a molecule with shaded atoms."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from rdkit import Chem
from rdkit.Chem.Draw import rdMolDraw2D

_CANVASES = {".png": rdMolDraw2D.MolDraw2DCairo, ".svg": rdMolDraw2D.MolDraw2DSVG}
_DARKEST = 0.7  # Of the colour map, so that black labels stay legible.


def draw(molecule: Chem.Mol, shares: Sequence[float], caption: str, path: Path) -> bytes:
    """The picture, in the format that the suffix of ``path`` names."""
    if path.suffix.lower() not in _CANVASES:
        raise ValueError(f"the picture's name must end in .png or .svg, unlike {path}")
    canvas = _CANVASES[path.suffix.lower()](900, 640)
    options: Any = canvas.drawOptions()  # RDKit's stubs mistype its fields.
    options.useBWAtomPalette()
    options.atomHighlightsAreCircles, options.legendFontSize = True, 20
    options.highlightRadius, options.padding, options.legendFraction = 0.45, 0.08, 0.15
    largest = max(shares) or 1
    colours = {k: colormaps["Oranges"](_DARKEST * s / largest)[:3] for k, s in enumerate(shares)}
    rdMolDraw2D.PrepareAndDrawMolecule(
        canvas,
        molecule,
        legend=f"{caption}\nShade: share of attention, from 0 to {max(shares):.0%}",
        highlightAtoms=list(colours),
        highlightBonds=[],
        highlightAtomColors=colours,
    )
    canvas.FinishDrawing()
    picture = canvas.GetDrawingText()
    return picture.encode() if isinstance(picture, str) else picture
