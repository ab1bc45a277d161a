"""The file:// debug target: one file for each event, laid out as TensorFlow's debugger expects."""

from pathlib import Path

from ogive._base.errors import InvalidArgumentError
from ogive._base.files import replacing
from ogive.ops._debug_events import DEBUG_OP, Watch


class Dump:
    """Where the events of one tensor go. Making one only checks the names."""

    def __init__(self, url: str, watch: Watch) -> None:
        root = url.removeprefix("file://")
        if not root or "\0" in root + watch.device + watch.node:
            raise InvalidArgumentError(
                f"{url!r} must be file://folder, with no NUL in it, device_name or tensor_name"
            )
        device = watch.device.replace("/", ",").replace(":", "_")
        folder = Path(root).resolve() / f"_tfdbg_device_{device}"
        self._stem = (folder / f"{watch.node}_{watch.slot}_{DEBUG_OP}").resolve()
        if not self._stem.is_relative_to(folder):
            raise InvalidArgumentError(f"tensor_name {watch.node!r} leads outside {str(folder)!r}")

    def write(self, event: bytes, microseconds: int) -> None:
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        with replacing(f"{self._stem}_{microseconds}") as draft:
            draft.write_bytes(event)
