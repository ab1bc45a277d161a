"""The sketch from which a booster's bins are chosen."""

from ogive._boosting.settings import Settings
from ogive._sketch.sketch import Sketch


def new_sketch(settings: Settings, n_threads: int | None) -> Sketch:
    return Sketch(
        min(1e-3, 0.3 / settings.max_bins),
        categorical=settings.categorical,
        max_categories=max(16 * settings.max_bins, 8192),
        n_threads=n_threads,
    )
