"""Every instantiation that the drivers launch. The stand-in refuses any other."""

from itertools import product
from pathlib import Path

import ogive

FOLDER = Path(ogive.__file__).parent / "_compute" / "gpu"
VALUES = ("float", "double")
CODES = ("unsigned char", "unsigned short")
SHARED = WEIGHTED = ("true", "false")


def every(name, *choices):
    return [f"{name}<{', '.join(choice)}>" for choice in product(*choices)]


INSTANCES = {
    "bucketize.cu": every("bucketize", VALUES, (*CODES, "int", "float"), SHARED),
    "convert.cu": ["convert<float, double>", "convert<double, float>"],
    "deviations.cu": every("sum_deviations", VALUES),
    "fixed_point.cu": [*every("find_bits", VALUES), "sum_groups", "settle"],
    "fold.cu": [
        *every("tally", VALUES, WEIGHTED, SHARED),
        *every("mark_refused", VALUES, SHARED),
        *every("pack_marked", VALUES),
    ],
    "histogram.cu": every("accumulate", CODES, VALUES, SHARED),
    "moments.cu": every("describe", VALUES),
    "sample.cu": every("sample", VALUES, SHARED),
}
