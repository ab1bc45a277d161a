"""Compile each pyx/FOLDER/NAME.pyx into the module ogive._kernels.FOLDER.NAME."""

import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = "ogive._kernels"
SOURCES = Path("pyx")
CHECKED = os.environ.get("OGIVE_CHECKED") == "1"
GENERATED = Path("build", "checked" if CHECKED else "cython")

# Fused multiply-adds would round differently from one processor to the next.
FLAGS = ["-ffp-contract=off", "-fno-math-errno", *(["-O1", "-g1"] if CHECKED else ["-O3", "-g0"])]

# Cython finds a .pxd by its dotted name, so it needs a copy in a folder of that shape.
declarations = GENERATED.joinpath("include", *PACKAGE.split("."))
for path in SOURCES.glob("*/*.pxd"):
    (declarations / path.parent.name).mkdir(parents=True, exist_ok=True)
    shutil.copy2(path, declarations / path.parent.name)

extensions = [
    Extension(
        f"{PACKAGE}.{path.parent.name}.{path.stem}",
        [str(path)],
        include_dirs=[str(SOURCES)],
        depends=sorted(map(str, SOURCES.glob("*/*.h"))),
        extra_compile_args=FLAGS,
    )
    for path in sorted(SOURCES.glob("*/*.pyx"))
]
# One copy of Cython's memoryview code for all modules halves the build and the wheel.
runtime = Extension(f"{PACKAGE}._runtime", ["_runtime.c"], extra_compile_args=["-g0"])

setup(
    ext_modules=cythonize(
        [*extensions, runtime],
        build_dir=str(GENERATED),
        include_path=[str(GENERATED / "include")],
        shared_utility_qualified_name=runtime.name,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
