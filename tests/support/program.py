"""The real Blender program with the built extension installed. Tests get it as the `program` fixture."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from scripts.build_extension import build, host_platform

# The add-on's package name inside the program.
MODULE = "bl_ext.user_default.splat_stream"
TRACEBACK = "Traceback (most recent call last)"
SCREEN = (1280, 720)


@dataclass
class Running:
    process: subprocess.Popen
    # Holds DISPLAY when there is a window, for tools such as xdotool.
    environment: dict
    _logs: tuple

    def output(self):
        """Standard output and standard error so far."""
        return tuple(path.read_text(errors="replace") for path in self._logs)

    def wait(self, timeout=120):
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            printed = "\n".join(self.output())
            raise AssertionError(f"Blender did not finish in {timeout} s:\n{printed}") from None
        return subprocess.CompletedProcess(self.process.args, self.process.returncode, *self.output())


@dataclass(frozen=True)
class Program:
    executable: str
    resources: Path

    @classmethod
    def install(cls, executable, folder):
        program = cls(os.path.abspath(shutil.which(executable) or executable), folder / "resources")
        program.resources.mkdir()
        (archive,) = build(folder, [host_platform()])
        program.run("-c", "extension", "install-file", "--repo", "user_default", "--enable", archive)
        program.script(
            f"""import bpy
assert {MODULE!r} in bpy.context.preferences.addons, "the extension was not enabled"
bpy.context.preferences.view.show_splash = False
# A test that allows online access, for its own server, must not make Blender call its makers'.
bpy.context.preferences.asset_libraries.use_online_essentials = False
for repository in bpy.context.preferences.extensions.repos:
    if repository.use_remote_url:
        repository.enabled = False
bpy.ops.wm.save_userpref()"""
        )
        return program

    @contextmanager
    def start(self, *arguments, window=False, env=None, cwd=None):
        """Start Blender with -b, or in a window on its own X server. Leaving ends all that it started."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            environment = os.environ | {"BLENDER_USER_RESOURCES": str(self.resources), "TMPDIR": str(folder)}
            for name in ("DISPLAY", "WAYLAND_DISPLAY", "PYTHONPATH"):
                environment.pop(name, None)
            if window:
                environment["DISPLAY"] = stack.enter_context(_x_server())
            environment |= {name: str(value) for name, value in (env or {}).items()}
            mode = ["--window-geometry", 0, 0, *SCREEN] if window else ["-b"]
            # Files, not pipes: nothing blocks on a full pipe or waits for a worker to close one.
            logs = folder / "stdout", folder / "stderr"
            process = subprocess.Popen(
                [self.executable, *map(str, [*mode, "--python-exit-code", 1, *arguments])],
                env=environment,
                cwd=cwd or folder,
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(logs[0].open("wb")),
                stderr=stack.enter_context(logs[1].open("wb")),
                start_new_session=True,
            )
            stack.callback(_end_with_children, process)
            running = Running(process, environment, logs)
            yield running
            assert TRACEBACK not in (printed := "".join(running.output())), printed

    def run(self, *arguments, check=True, timeout=120, **options):
        """Run Blender to its end, and give a CompletedProcess with text output."""
        with self.start(*arguments, **options) as running:
            result = running.wait(timeout)
        if check:
            assert result.returncode == 0, f"exit {result.returncode}:\n{result.stdout}\n{result.stderr}"
        return result

    def script(self, source, *arguments, **options):
        """Run Python source after `arguments`. In a window, the source must quit Blender itself."""
        return self.run(*arguments, "--python-expr", source, **options)


@contextmanager
def _x_server():
    screen = f"{SCREEN[0]}x{SCREEN[1]}x24"
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", screen, "-nolisten", "tcp", "-ac", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            yield f":{number}"
        finally:
            server.terminate()


def _end_with_children(process):
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def kill_tree(pid):
    """A process and all that it started, as when its machine goes down. For Linux."""
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                kill_tree(int(child))
        os.kill(pid, signal.SIGKILL)
