"""Training and prediction speed: 100 logistic trees of depth 6 on 1M x 32 raw floats."""

import time

import numpy as np
from boosters import TRAINERS, make_labels, mean_loss
from harness import best_time, make_table, print_table


def measure(name: str) -> tuple[float, ...]:
    ticks = [time.perf_counter()]
    predict = TRAINERS[name]("logistic", table, labels, lambda: ticks.append(time.perf_counter()))
    total, per_tree = ticks[-1] - ticks[0], (ticks[-1] - ticks[1]) / 99
    loss = mean_loss("logistic", test_labels, predict(test))
    return (
        total,
        ticks[1] - ticks[0] - per_tree,
        per_tree,
        best_time(lambda: predict(test), 3),
        loss,
    )


table, test = make_table(), make_table(250_000, seed=1)
labels, test_labels = make_labels(table), make_labels(test, seed=1)
# Taking turns exposes each library alike to a machine whose speed drifts.
runs = np.array([[measure(name) for name in TRAINERS] for _ in range(2)])
best = runs[runs[..., 0].argmin(axis=0), np.arange(len(TRAINERS))]
print_table(
    ["Library", "Training", "Over ogive", "Preparation", "A tree", "Rows predicted", "Test loss"],
    (
        [
            name,
            f"{total:.1f} s",
            f"{total / best[0, 0]:.1f}x",
            f"{preparation:.2f} s",
            f"{per_tree * 1e3:.0f} ms",
            f"{len(test) / prediction / 1e6:.2f}M/s",
            f"{loss:.4f}",
        ]
        for name, (total, preparation, per_tree, prediction, loss) in zip(
            TRAINERS, best, strict=True
        )
    ),
)
