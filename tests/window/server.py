"""Runs inside Blender: executes the Python that a test sends, between two turns of the event loop."""

import ast
import pickle
import runpy
import socket
import sys
import traceback
from pathlib import Path

import bpy

namespace = runpy.run_path(str(Path(__file__).with_name("inside.py")))
listener = socket.create_server(sys.argv[-1], family=socket.AF_UNIX)
listener.setblocking(False)


def run(source, variables):
    """The value of the last line, if that is an expression."""
    namespace.update(variables)
    body = ast.parse(source).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.parse("None", mode="eval").body
    exec(compile(ast.Module(body, []), "<test>", "exec"), namespace)
    value = eval(compile(ast.Expression(last), "<test>", "eval"), namespace)
    return value.name if isinstance(value, bpy.types.ID) else value


def serve():
    try:
        connection, _ = listener.accept()
    except BlockingIOError:
        return 0.02
    with connection, connection.makefile("rb") as stream:
        try:
            answer = pickle.dumps((None, run(*pickle.load(stream))))
        except Exception:
            answer = pickle.dumps((traceback.format_exc(), None))
        connection.sendall(answer)
    return 0.02


bpy.app.timers.register(serve, persistent=True)
Path(sys.argv[-1] + ".ready").touch()
