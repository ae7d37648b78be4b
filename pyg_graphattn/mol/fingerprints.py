"""Morgan counts and MACCS keys."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

_MORGAN_BITS, _MACCS_KEYS = 2048, 167
_MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=_MORGAN_BITS)


def fingerprint(molecule: Chem.Mol) -> NDArray[np.uint8]:
    values = np.zeros(_MORGAN_BITS + _MACCS_KEYS, np.uint8)
    values[:_MORGAN_BITS] = _MORGAN.GetCountFingerprintAsNumPy(molecule).clip(max=255)
    values[_MORGAN_BITS:][list(rdMolDescriptors.GetMACCSKeysFingerprint(molecule).GetOnBits())] = 1
    return values


def stack(rows: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    return np.array(rows, np.uint8).reshape(-1, _MORGAN_BITS + _MACCS_KEYS)
