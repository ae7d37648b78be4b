from argparse import SUPPRESS, ArgumentParser
from dataclasses import Field, fields
from typing import Any

from pyg_graphattn import __version__
from pyg_graphattn._settings import MODEL_DEFAULTS, Settings, flag


def make_parser() -> ArgumentParser:
    description = "GAT and Graphormer on molecules."
    parser = ArgumentParser("pyg-graphattn", description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str) -> ArgumentParser:
        # An abbreviation would stop working once a new flag shared its start.
        return commands.add_parser(
            name, help=help, description=help, argument_default=SUPPRESS, allow_abbrev=False
        )

    train = command("train", "train a model on an OGB set or a file of molecules")
    train.add_argument("--out", required=True, metavar="RUN", help="the folder to create")
    train.add_argument("--resume", action="store_true", help="continue the run in that folder")
    train.add_argument("--quiet", action="store_true", help="do not report progress")
    for option in fields(Settings):
        train.add_argument(flag(option.name), **_describe(option))

    predict = command("predict", "write a file's rows with predictions, as CSV on standard output")
    predict.add_argument("run", metavar="RUN")
    predict.add_argument("path", metavar="FILE")
    for option in fields(Settings):
        if option.name in ("smiles_column", "device"):
            predict.add_argument(flag(option.name), **_describe(option))

    explain = command("explain", "draw a molecule with its atoms shaded by attention")
    explain.add_argument("run", metavar="RUN")
    explain.add_argument("smiles", metavar="SMILES")
    explain.add_argument("--out", required=True, metavar="PICTURE", help="a .png or .svg file")

    command("doctor", "show the installation, and check every kernel against its fallback")
    return parser


def _describe(option: "Field[Any]") -> dict[str, Any]:
    help, default = option.metadata["help"], option.default
    if option.type is bool:
        return {"action": "store_true", "help": help}
    details = {"choices": option.metadata.get("choices"), "type": option.type}
    if isinstance(default, tuple):
        details, default = details | {"type": str, "nargs": "*"}, " ".join(default)
    if default is None:
        default = ", ".join(f"{name} {own[option.name]}" for name, own in MODEL_DEFAULTS.items())
    return details | {"help": help if default == "" else f"{help} (default: {default})"}
