"""TensorFlow's quantile accumulator: its stream, messages and operands."""
