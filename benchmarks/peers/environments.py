"""A virtual environment for each peer, with the libraries that fitted the models."""

import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


@dataclass(frozen=True)
class Peer:
    """A pinned release, and what it needs besides the model libraries.

    The needs are listed here because the peers' own lists ask for XGBoost's CUDA build, for
    OpenCV's desktop build and for spaCy.
    """

    release: str
    needs: str = ""


PEERS = {
    "pyxai": Peer(
        "pyxai==2.0.1",
        "dill docplex lightgbm lxml matplotlib opencv-python-headless ortools packaging pandas "
        "pycsp3 python-sat[aiger,pblib] setuptools shap termcolor wheel wordfreq",
    ),
    "treecf": Peer("treecf==0.3.2"),
    "dice-ml": Peer("dice-ml==0.12", "jsonschema lightgbm pandas raiutils tqdm"),
    "dtai-veritas": Peer("dtai-veritas==0.3.1"),
    "shap": Peer(
        "shap==0.51.0", "cloudpickle numba packaging pandas slicer tqdm typing-extensions"
    ),
    "anchor-exp": Peer("anchor-exp==0.0.2.0", "lime"),
}


def model_libraries() -> dict[str, str]:
    """The versions here, which a peer must share to load the very same model."""
    try:
        booster = {"xgboost-cpu": version("xgboost-cpu")}
    except PackageNotFoundError:
        booster = {"xgboost": version("xgboost")}
    return {name: version(name) for name in ("numpy", "scipy", "scikit-learn")} | booster


def python_for(package: str, folder: Path) -> Path:
    """The interpreter that runs a package. A peer's environment is made unless it is up to date."""
    if package not in PEERS:
        return Path(sys.executable)
    peer, home = PEERS[package], folder / package
    python, receipt = home / "bin" / "python", home / "installed.txt"
    needs = [f"{name}=={number}" for name, number in model_libraries().items()]
    needs += peer.needs.split()
    wanted = "\n".join([sys.version, peer.release, *needs])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {peer.release} in {home}", file=sys.stderr)
        install = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([*install, *needs], check=True)
        subprocess.run([*install, "--no-deps", peer.release], check=True)
        receipt.write_text(wanted)
    return python
