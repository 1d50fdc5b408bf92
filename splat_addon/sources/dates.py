"""What a reply's dates say. They are compared only with others from the same server's clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

# A server that makes its replies on demand dates each as just modified, give or take a tick.
_JUST_NOW_SECONDS = 1


@dataclass(frozen=True)
class ServerTime:
    """When a server answered for a scene's top file."""

    seconds: float = math.inf
    # Whether a file that it dates as just modified really was.
    dates_are_real: bool = False

    @classmethod
    def of(cls, headers: Mapping[str, str], modified: str) -> "ServerTime":
        date, age = headers.get("Date", ""), headers.get("Age", "")
        # A cache on the way keeps the first Date, and says how long ago that was.
        seconds = _seconds(date) + (float(age) if age.isdecimal() else 0)
        return cls(seconds, is_settled(modified, date))

    def precedes_change(self, headers: Mapping[str, str]) -> bool:
        """Whether this reply's file was modified since. A date in the future shows only a wrong clock."""
        modified, date = headers.get("Last-Modified", ""), headers.get("Date", "")
        is_real = self.dates_are_real or is_settled(modified, date)
        return is_real and self.seconds < _seconds(modified) <= _seconds(date)


def is_settled(modified: str, date: str) -> bool:
    """Whether any change after the reply must give the file another date: they count whole seconds."""
    return _seconds(modified) < _seconds(date) - _JUST_NOW_SECONDS


def _seconds(date: str) -> float:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError, OSError):
        return math.nan
