"""TensorFlow's quantile, histogram, count and summary ops: eager, and without TensorFlow.

Function names, argument names, defaults and named-tuple fields are TensorFlow's. Every function
takes `name` and ignores it. Serialized messages are `bytes`.
"""

__all__: list[str] = []
