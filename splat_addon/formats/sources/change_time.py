"""When a file last changed in any way. It moves even when a copy puts the old modification time back."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import _winapi
    import ctypes

    _READ_ATTRIBUTES, _SHARE_ALL, _BASIC_INFO = 0x80, 7, 0

    def change_time(path: Path, status: os.stat_result) -> int:
        """Here `st_ctime` is the time of creation."""
        # The times of creation, access, writing and change, then the attributes.
        info = (ctypes.c_int64 * 5)()
        handle = _winapi.CreateFile(str(path), _READ_ATTRIBUTES, _SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0)
        ctypes.windll.kernel32.GetFileInformationByHandleEx(
            ctypes.c_void_p(handle), _BASIC_INFO, info, ctypes.sizeof(info)
        )
        _winapi.CloseHandle(handle)
        return info[3]

else:

    def change_time(path: Path, status: os.stat_result) -> int:
        return status.st_ctime_ns
