"""The parts of TensorFlow's Summary, Event and debugger messages that the ops read or write."""

from functools import cache
from types import SimpleNamespace

from ogive._tensorflow.protos import Field, define


@cache
def messages() -> SimpleNamespace:
    return define(
        Summary=[Field(1, "value", "Value", repeated=True)],
        # The same wire format, with each value left as the bytes that its writer chose.
        RawSummary=[Field(1, "value", "bytes", repeated=True)],
        Value=[
            Field(1, "tag", "string"),
            Field(2, "simple_value", "float", oneof="kind"),
            Field(4, "image", "Opaque", oneof="kind"),
            Field(5, "histo", "Histogram", oneof="kind"),
            Field(6, "audio", "Opaque", oneof="kind"),
            Field(8, "tensor", "Tensor", oneof="kind"),
            Field(7, "node_name", "string"),
            Field(9, "metadata", "Metadata"),
        ],
        Opaque=[],
        Histogram=[
            Field(1, "min", "double"),
            Field(2, "max", "double"),
            Field(3, "num", "double"),
            Field(4, "sum", "double"),
            Field(5, "sum_squares", "double"),
            Field(6, "bucket_limit", "double", repeated=True),
            Field(7, "bucket", "double", repeated=True),
        ],
        Tensor=[
            Field(1, "dtype", "int32"),
            Field(2, "tensor_shape", "Shape"),
            Field(4, "tensor_content", "bytes"),
        ],
        Shape=[Field(2, "dim", "Dimension", repeated=True)],
        Dimension=[Field(1, "size", "int64")],
        Metadata=[Field(1, "plugin_data", "PluginData")],
        PluginData=[Field(1, "plugin_name", "string"), Field(2, "content", "bytes")],
        Event=[
            Field(1, "wall_time", "double"),
            Field(5, "summary", "Summary", oneof="what"),
            Field(6, "log_message", "LogMessage", oneof="what"),
        ],
        LogMessage=[Field(2, "message", "string")],
        EventReply=[Field(1, "changes", "StateChange", repeated=True)],
        StateChange=[
            Field(1, "state", "int32"),
            Field(2, "node_name", "string"),
            Field(3, "output_slot", "int32"),
            Field(4, "debug_op", "string"),
        ],
    )
