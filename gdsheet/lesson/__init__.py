"""Settings, as typed in a lesson file, a Python call or a command line."""

from .load import Lesson, Source, load_lesson
from .settings import SPECS, Settings

__all__ = ["SPECS", "Lesson", "Settings", "Source", "load_lesson"]
