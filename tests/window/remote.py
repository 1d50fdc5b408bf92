"""A Blender window that a test drives by sending it Python. `inside.py` has the names that it can use."""

import pickle
import re
import socket
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import ImageGrab

_PATIENCE_SECONDS = 60


class Remote:
    def __init__(self, running, address):
        self.running, self._address = running, address

    def __call__(self, source, **variables):
        """Run the source, and give the value of its last line. Blender redraws between two calls."""
        variables = {
            name: str(value) if isinstance(value, Path) else value for name, value in variables.items()
        }
        answer = b""
        with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
            connection.settimeout(_PATIENCE_SECONDS)
            connection.connect(str(self._address))
            connection.sendall(pickle.dumps((textwrap.dedent(source), variables)))
            with connection.makefile("rb") as stream:
                answer = stream.read()
        assert answer, f"Blender has died ({self.running.process.wait()}):\n{self.printed()}{self._crash()}"
        error, value = pickle.loads(answer)
        assert error is None, error
        return value

    def start_afresh(self):
        self("with bpy.context.temp_override(window=window()): bpy.ops.wm.read_homefile(use_empty=True)")
        self("bare_stage()")

    def printed(self):
        return "".join(self.running.output())

    def _crash(self):
        return "".join(
            Path(path).read_text() for path in re.findall(r"Writing: (.*crash\.txt)", self.printed())
        )

    def wait(self, condition, what):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (value := condition()):
            alive = self.running.process.poll() is None
            assert alive and time.monotonic() < deadline, f"never happened: {what}\n{self.printed()}"
            time.sleep(0.02)
        return value

    def until(self, source, **variables):
        return self.wait(lambda: self(source, **variables), source)

    def settle(self):
        """Wait until the add-on has nothing left to do. It must get there with no input and no help."""
        self("None")
        self.until("is_idle()")

    def snapshot(self, index=0):
        """What the X server shows, so that a redraw that never came is noticed."""
        left, bottom, width, height = self("rectangle(index)", index=index)
        screen = np.asarray(ImageGrab.grab(xdisplay=self.running.environment["DISPLAY"]))
        return screen[::-1][bottom : bottom + height, left : left + width, :3][::-1].astype(np.float32) / 255

    def picture(self, index=0):
        self.settle()
        return self.snapshot(index)

    def colours_at(self, *points, index=0):
        picture = self.picture(index)
        pixels = self(
            "[pixel_of(point, index) for point in points]",
            points=np.array(points, float).tolist(),
            index=index,
        )
        return np.array([picture[len(picture) - 1 - int(y), int(x)] for x, y in pixels])

    def click(self, point, button="LEFTMOUSE", **modifiers):
        pixel = self("pixel_of(point)", point=point)
        for kind, value in (("MOUSEMOVE", "NOTHING"), (button, "PRESS"), (button, "RELEASE")):
            self("send(*event, **modifiers)", event=(kind, value, pixel), modifiers=modifiers)
        self.settle()

    def drag(self, points, **modifiers):
        self.settle()
        pixels = self("[pixel_of(point) for point in points]", points=[tuple(map(float, p)) for p in points])
        events = [("MOUSEMOVE", "NOTHING", pixel) for pixel in pixels]
        for event in (
            events[0],
            ("LEFTMOUSE", "PRESS", pixels[0]),
            *events[1:],
            ("LEFTMOUSE", "RELEASE", pixels[-1]),
        ):
            self("send(*event, **modifiers)", event=event, modifiers=modifiers)
        self.settle()

    def press(self, key, unicode="", **modifiers):
        typed = {"unicode": unicode} if unicode else {}
        self("send('MOUSEMOVE', 'NOTHING', middle := (regions()[0].width / 2, regions()[0].height / 2))")
        self("send(key, 'PRESS', middle, **options)", key=key, options=modifiers | typed)
        self("send(key, 'RELEASE', middle)", key=key)

    def workers(self):
        """The ids of Blender's living child processes."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                status, parent = stat.read_text().rpartition(")")[2].split()[:2]
            except OSError:
                continue
            if int(parent) == self.running.process.pid and status != "Z":
                found.append(int(stat.parent.name))
        return found


@contextmanager
def open_window(program, size=(560, 420)):
    # Not pytest's folder: a socket's path must be short.
    with TemporaryDirectory() as folder:
        address = Path(folder) / "socket"
        script = Path(__file__).with_name("server.py")
        arguments = ["--window-geometry", 0, 0, *size, "--enable-event-simulate", "--python", script]
        with program.start(*arguments, "--", address, window=True) as running:
            remote = Remote(running, address)
            remote.wait(address.with_suffix(".ready").exists, "Blender starts")
            yield remote
