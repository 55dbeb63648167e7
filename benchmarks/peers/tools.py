"""Every tool, by the name that the command line takes."""

from dataclasses import dataclass

from peers import our_callers as ours
from peers import peer_callers as theirs
from peers.caller import Caller
from peers.veritas_caller import VeritasRadii


@dataclass(frozen=True)
class Tool:
    """A tool's name in tables, its work, the package that it comes in, and how to call it."""

    title: str
    work: str
    package: str
    caller: type[Caller]


TOOLS = {
    "reason": Tool("whycert", "reasons", "whycert", ours.Reasons),
    "pyxai": Tool("PyXAI", "reasons", "pyxai", theirs.PyxaiReasons),
    "pyxai-plain": Tool("PyXAI, no theory", "reasons", "pyxai", theirs.PlainPyxaiReasons),
    "z3": Tool("Z3 encoding", "reasons", "whycert", ours.Z3Reasons),
    "counterfactual": Tool("whycert", "counterfactuals", "whycert", ours.Counterfactuals),
    "treecf-exact": Tool("treecf exact", "counterfactuals", "treecf", theirs.TreecfExact),
    "treecf-genetic": Tool("treecf genetic", "counterfactuals", "treecf", theirs.TreecfGenetic),
    "dice": Tool("DiCE", "counterfactuals", "dice-ml", theirs.DiceRandom),
    "radius": Tool("whycert", "radii", "whycert", ours.Radii),
    "veritas": Tool("Veritas", "radii", "dtai-veritas", VeritasRadii),
    "factors": Tool("whycert", "factors", "whycert", ours.Factors),
    "shap": Tool("SHAP", "factors", "shap", theirs.ShapValues),
    "short-rule": Tool("whycert", "short rules", "whycert", ours.ShortRules),
    "anchors": Tool("Anchors", "short rules", "anchor-exp", theirs.Anchors),
    "widened": Tool("whycert", "widened rules", "whycert", ours.WidenedRules),
}
OURS = {tool.work: name for name, tool in TOOLS.items() if tool.title == "whycert"}


def peers_for(work: str) -> list[str]:
    """The tools that whycert is compared with in some work."""
    return [name for name, tool in TOOLS.items() if tool.work == work and name != OURS[work]]
