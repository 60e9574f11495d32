"""Compiles the kernels as one unit, so that the C compiler can inline across their files."""

import graphlib
import re
from collections import Counter
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS, STAGE = Path("src/ripstop/kernels"), Path("build/kernels")
SIBLING_IMPORT = re.compile(r"^from ripstop\.kernels\.([\w.]+) import (?:\([^)]*\)|.*)", re.MULTILINE)
DEFINITION = re.compile(r"^(?:(?:def|class) (?=\w)|(?=\w+ =))(\w+)", re.MULTILINE)
DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "boundscheck": False,
    "initializedcheck": False,
    "auto_pickle": False,
    "legacy_implicit_noexcept": True,  # a C function never raises here, so no caller takes the GIL to check
}


def stage(name: str, text: str) -> Path:
    path = STAGE / name
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def amalgamate() -> Path:
    """Include each kernel after those that it imports. Line numbers survive, for the compiler's messages."""
    STAGE.mkdir(parents=True, exist_ok=True)
    sources = {f"{path.parent.name}.{path.stem}": path.read_text() for path in sorted(KERNELS.glob("*/[a-z]*.py"))}
    definitions = Counter(name for text in sources.values() for name in DEFINITION.findall(text))
    if clashes := [name for name, count in definitions.items() if count > 1]:  # Cython would only warn of a constant
        raise SystemExit(f"error: the kernels share one namespace, and define these twice: {', '.join(clashes)}")
    for name, text in sources.items():
        stage(f"{name}.pxi", SIBLING_IMPORT.sub(lambda found: "\n" * found[0].count("\n"), text))
    order = graphlib.TopologicalSorter({name: SIBLING_IMPORT.findall(text) for name, text in sources.items()})
    return stage("_compiled.pyx", "".join(f'include "{name}.pxi"\n' for name in order.static_order()))


flags = ["-O3", "-g0", "-fno-strict-aliasing", "--param=max-inline-insns-single=1500", "--param=inline-unit-growth=200"]
extension = Extension("ripstop.kernels._compiled", [str(amalgamate())], extra_compile_args=flags)
setup(ext_modules=cythonize([extension], compiler_directives=DIRECTIVES))
