"""Judges that any test can call on: other programs, and rules of the file format."""

from judges.gnumeric import assert_opens_in_gnumeric, recalculate_in_gnumeric
from judges.presence import need, shared_path
from judges.soundness import assert_sound
from judges.validator import assert_valid

__all__ = [
    "assert_opens_in_gnumeric",
    "assert_sound",
    "assert_valid",
    "need",
    "recalculate_in_gnumeric",
    "shared_path",
]
