"""TensorFlow's quantile accumulator: stamps, the registry, messages and operands."""
