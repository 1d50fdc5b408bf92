"""The doctor's button. A second Blender runs it, so that a driver that crashes takes no work with it."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import bpy
import gpu

from ..core.disk_cache import default_folder
from .redraw import areas
from .widgets import sentence

_POLL_SECONDS = 0.5


@dataclass
class _Run:
    process: subprocess.Popen[bytes]
    output: IO[bytes]


_running: _Run | None = None
report: list[str] = []


class SPLAT_STREAM_OT_doctor(bpy.types.Operator):
    """Test the GPU, the workers and the cache, and time the viewport. It may take a minute"""

    bl_idname = "splat_stream.doctor"
    bl_label = "Test This Machine"

    cache_folder: bpy.props.StringProperty(description="The cache to test", options={"HIDDEN", "SKIP_SAVE"})

    @classmethod
    def poll(cls, _context: bpy.types.Context) -> bool:
        return _running is None and not bpy.app.background

    def execute(self, _context: bpy.types.Context) -> set[str]:
        global _running
        addon, backend = __package__.rpartition(".")[0], gpu.platform.backend_type_get().lower()
        command = [bpy.app.binary_path, "--quiet", "-b", "--gpu-backend", backend, "--addons", addon]
        command += [
            "-c",
            "splat_stream",
            "doctor",
            "--cache-folder",
            self.cache_folder or str(default_folder()),
        ]
        output = tempfile.NamedTemporaryFile(delete_on_close=False)  # noqa: SIM115 - `_stop` ends it
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        _running = _Run(process, output)
        report.clear()
        bpy.app.timers.register(_read, persistent=True)
        return {"FINISHED"}


class SPLAT_STREAM_OT_copy_doctor_report(bpy.types.Operator):
    """Copy the report to the clipboard. It holds no user name and no path"""

    bl_idname = "splat_stream.copy_doctor_report"
    bl_label = "Copy Report"

    @classmethod
    def poll(cls, _context: bpy.types.Context) -> bool:
        return bool(report) and _running is None

    def execute(self, context: bpy.types.Context) -> set[str]:
        context.window_manager.clipboard = "\n".join(report)
        return {"FINISHED"}


def draw(context: bpy.types.Context, layout: bpy.types.UILayout, cache_folder: Path) -> None:
    row = layout.row()
    button = row.operator("splat_stream.doctor", text="Testing..." if _running else None, icon="SYSTEM")
    button.cache_folder = str(cache_folder)
    row.operator("splat_stream.copy_doctor_report", icon="COPYDOWN")
    column = layout.column(align=True)
    for line in report:
        sentence(context, column, " ".join(line.split()), "ERROR" if "FAILED" in line else "DOT")


def _read() -> float | None:
    from ..doctor.report import anonymous, is_report_line

    assert _running
    status = _running.process.poll()
    printed = Path(_running.output.name).read_text(errors="replace")
    # Other add-ons print too.
    report[:] = map(anonymous, filter(is_report_line, printed.splitlines()))
    if status is not None:
        if status and not any("FAILED" in line for line in report):
            report.append(f"FAILED: Blender ended with status {status} during the next check")
        _stop()
    for area in areas("PREFERENCES"):
        area.tag_redraw()
    return _POLL_SECONDS if _running else None


def _stop() -> None:
    global _running
    if _running:
        _running.process.kill()
        _running.process.wait()
        _running.output.close()
        Path(_running.output.name).unlink(missing_ok=True)
        _running = None


classes = (SPLAT_STREAM_OT_doctor, SPLAT_STREAM_OT_copy_doctor_report)


def stop() -> None:
    if bpy.app.timers.is_registered(_read):
        bpy.app.timers.unregister(_read)
    _stop()
