"""From text to RDKit molecules, and from those to graphs in OGB's vocabulary."""

import re

import torch
from rdkit import Chem, rdBase
from torch_geometric.data import Data

from pyg_graphattn.mol._ogb import features

ATOM_VOCABULARY: list[int] = features.get_atom_feature_dims()
BOND_VOCABULARY: list[int] = features.get_bond_feature_dims()


class MoleculeError(ValueError):
    """One molecule cannot be used; the rest of its file may be fine."""


def parse(text: str) -> Chem.Mol:
    """Reads a SMILES string or, if it has several lines, a mol block."""
    is_block = "\n" in text
    if not text.strip():
        raise MoleculeError("the SMILES is empty")
    # RDKit would take what follows a space for a name, and so read "CC O" as ethane.
    if not is_block and not re.fullmatch(r"[!-~]+( \|.*\|)?", text):
        raise MoleculeError("the SMILES holds a space or a character that is not ASCII")
    with rdBase.BlockLogs(), rdBase.CaptureErrorLog() as log:
        molecule = Chem.MolFromMolBlock(text) if is_block else Chem.MolFromSmiles(text)
    if molecule is None:
        reason = re.sub(r"^\[[\d:]+\] ", "", log.messages).partition("\n")[0]
        raise MoleculeError(f"RDKit rejects the molecule: {reason or 'it cannot be parsed'}")
    if molecule.GetNumAtoms() == 0:
        raise MoleculeError("the molecule has no atoms")
    return molecule


def to_graph(molecule: Chem.Mol) -> Data:
    atoms = [features.atom_to_feature_vector(atom) for atom in molecule.GetAtoms()]
    ends, bonds = [], []
    for bond in molecule.GetBonds():
        i, j = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        ends += [(i, j), (j, i)]
        try:
            bonds += [features.bond_to_feature_vector(bond)] * 2
        except ValueError:
            raise MoleculeError(f"OGB has no category for {bond.GetStereo()} bonds") from None
    return Data(
        x=torch.tensor(atoms),
        edge_index=torch.tensor(ends, dtype=torch.int64).view(-1, 2).t().contiguous(),
        edge_attr=torch.tensor(bonds, dtype=torch.int64).view(-1, len(BOND_VOCABULARY)),
    )
