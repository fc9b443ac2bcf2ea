"""What a frame callback returns."""

from types import CodeType
from typing import NamedTuple


class CustomCode(NamedTuple):
    """A frame callback's answer for one call.

    `code` runs in place of the frame's own, with the frame's variables bound by name; `None` runs
    the original. `disable_eval_frame` hides the calls made inside the frame from the callback.
    """

    code: CodeType | None
    disable_eval_frame: bool
