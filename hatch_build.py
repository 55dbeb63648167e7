"""Hatchling's build backend, with a hook that compiles whycert's kernels into a wheel.

Editable installs compile nothing, and nor does a build with HATCH_BUILD_NO_HOOKS=1. Those, and a
wheel whose compiling failed, compile on first use.
"""

import os
import runpy
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

from hatchling import build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement
from packaging.version import Version

# Those of whycert's dependencies that `compile_kernels` imports.
NEEDED = ("cloudpickle", "joblib", "narwhals", "numba", "pandas", "scikit-learn", "threadpoolctl")


def get_requires_for_build_wheel(config_settings=None):
    """The packages that a wheel needs for its build, and an editable install does not."""
    requires = build.get_requires_for_build_wheel(config_settings)
    if os.environ.get("HATCH_BUILD_NO_HOOKS") in ("1", "true"):
        return requires
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    stated = {each.name: each for each in map(Requirement, project["dependencies"])}
    return [*requires, *(str(stated[name]) for name in NEEDED), *_kept(stated["numba"])]


def _kept(numba):
    """Pins for the Numba that pip will keep in the user's environment, as the code must match it.

    pip hides that environment from the build, but runs the build with its interpreter.
    """
    installed = {
        name: Version(found.version)
        for name in ("numba", "llvmlite")
        for found in metadata.distributions(name=name, path=[sysconfig.get_path("platlib")])
    }
    are_released = not any(each.is_prerelease or each.local for each in installed.values())
    if are_released and "numba" in installed and installed["numba"] in numba.specifier:
        return [f"{name}=={version}" for name, version in installed.items()]
    return []


class KernelHook(BuildHookInterface):
    """Puts the kernels' machine code in `whycert/compiled`, and tags the wheel to match."""

    def initialize(self, version, build_data):
        """Compile, for a standard wheel."""
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        self.app.display_waiting("Compiling whycert's kernels. This takes a minute or two.")
        try:
            files = _compile(Path(self.root, "src"), Path(self._scratch.name))
        except (ImportError, OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"whycert will compile on first use instead: {error}")
            return
        build_data["force_include"] |= {str(f): f"whycert/compiled/{f.name}" for f in files}
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        """Remove the copies of the compiled files."""
        self._scratch.cleanup()


def _compile(source, folder):
    """Compile for the best baseline that this machine can run, and return the files to ship."""
    baseline = runpy.run_path(str(source / "whycert" / "processors.py"))["usable_baselines"]()[0]
    environment = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "NUMBA_CACHE_DIR": str(folder),
        "NUMBA_CPU_NAME": baseline.name,
        "NUMBA_CPU_FEATURES": baseline.features,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    program = "import whycert; whycert.compile_kernels()"
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)
    note = folder / "built-for.txt"
    note.write_text(
        f"Numba {metadata.version('numba')} and llvmlite {metadata.version('llvmlite')}, "
        f"on {baseline.name} processors\n",
        "utf-8",
    )
    return [note, *sorted(folder.rglob("*.kernel"))]
