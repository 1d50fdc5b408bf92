"""Generated rooms, each as textured meshes for Cycles, and as a scan of those with their light baked in.

It needs only bpy, numpy and Pillow, so that an earlier release can be given the same shot.
"""

from dataclasses import dataclass
from itertools import product

import bpy
import numpy as np
from mathutils import Matrix, Vector

from tests.final.stage import render_to
from tests.support.pictures import load_picture, psnr
from tests.support.sog_writer import Splats, join, write_sog

BALL_RADIUS = 0.28
BALLS = {"diffuse": (-0.75, 0.1, 0.28), "chrome": (0, 0.35, 0.28), "glass": (0.7, -0.1, 0.28)}
_BAKED_SPACING, _TEXEL = 0.15, 0.01
# The mean of the room's walls, which a camera's exposure would set.
_EXPOSED_TO = 0.2


@dataclass
class Panel:
    """A rectangle that faces along `across` x `upward`."""

    corner: np.ndarray
    across: np.ndarray
    upward: np.ndarray
    colors: np.ndarray  # two albedos, in a chequer
    square: float
    is_lamp: bool = False

    @property
    def sides(self):
        return np.linalg.norm([self.across, self.upward], axis=1)

    def shares(self, spacing, inset=0.5):
        """(rows, columns, 2), from 0 to 1."""
        counts = np.ceil(self.sides / spacing).astype(int).clip(2)
        return np.stack(np.meshgrid(*((np.arange(n) + inset) / (n - 1 + 2 * inset) for n in counts)), axis=-1)

    def points(self, shares):
        return self.corner + shares @ [self.across, self.upward]

    def albedo(self, shares):
        waves = np.sin(np.pi * shares * self.sides / self.square).prod(axis=-1, keepdims=True)
        return self.colors[0] + (0.5 + 2 * waves).clip(0, 1) * (self.colors[1] - self.colors[0])


class Room:
    """Its floor is at z = 0, and clear around the origin. Odd seeds have a window, even ones a lamp."""

    def __init__(self, seed):
        random = self._random = np.random.default_rng(seed)
        width, depth, height = random.uniform((2.4, 2.6, 2.5), (3, 3.2, 3))
        self.panels = self._box((-width, -depth, 0), (width, depth, height), is_inside=True)
        for side in (-1, 1):
            low = np.array([side * random.uniform(1, 1.5) - 0.4, random.uniform(1.2, 1.6), 0])
            self.panels += self._box(low, low + random.uniform((0.6, 0.5, 0.5), (0.9, 0.9, 1.4)))
        place = random.uniform(-1.2, 0.3, 2)
        lamp = ((*place, height - 0.03), (0, 1, 0), (0.9, 0, 0))
        if seed % 2:
            lamp = ((0.03 - width, place[0], 1.1), (0, 1.4, 0), (0, 0, 1.2))
        self.panels.append(Panel(*np.array(lamp, float), np.zeros((2, 3)), 1, True))
        turn = np.array(Matrix.Rotation(random.uniform(-0.5, 0.5), 3, "Z"))
        for panel in self.panels:
            panel.corner, panel.across, panel.upward = [panel.corner, panel.across, panel.upward] @ turn.T
        self.lamp_radiance = 10.0

    def _box(self, low, high, is_inside=False):
        panels, sides = [], np.diag(np.subtract(high, low))
        for axis, is_upper in product(range(3), (False, True)):
            along, across, upward = np.roll(sides, -axis, axis=0)
            edges = (across, upward) if is_upper != is_inside else (upward, across)
            colors = self._random.uniform(0.35, 0.75, 3) * [[1], [self._random.uniform(0.5, 0.9)]]
            if is_inside or axis < 2 or is_upper:
                panels.append(Panel(low + along * is_upper, *edges, colors, self._random.uniform(0.3, 0.6)))
        return panels

    def distances(self, points):
        """From the nearest panel."""
        found = []
        for panel in self.panels:
            shares = (points - panel.corner) @ np.transpose([panel.across, panel.upward]) / panel.sides**2
            found.append(np.linalg.norm(points - panel.points(shares.clip(0, 1)), axis=1))
        return np.min(found, axis=0)

    def add_meshes(self):
        return [self._add_mesh(panel) for panel in self.panels]

    def _add_mesh(self, panel):
        shares = panel.shares(_BAKED_SPACING, inset=0.02)
        index = np.arange(shares.size // 2).reshape(shares.shape[:2])
        quads = np.dstack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]]).reshape(-1, 4)
        mesh = bpy.data.meshes.new("Panel")
        mesh.from_pydata(panel.points(shares).reshape(-1, 3), [], quads.tolist())
        mesh.uv_layers.new().uv.foreach_set("vector", shares.reshape(-1, 2)[quads].ravel())
        mesh.color_attributes.active_color = mesh.color_attributes.new("Baked", "FLOAT_COLOR", "POINT")
        obj, tree, shader = _shaded(mesh, "Emission" if panel.is_lamp else "BsdfDiffuse")
        if panel.is_lamp:
            shader.inputs["Strength"].default_value = self.lamp_radiance
            return obj
        albedo = np.pad(panel.albedo(panel.shares(_TEXEL)), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image = bpy.data.images.new("Albedo", *albedo.shape[1::-1], float_buffer=True)
        texture.image.pixels.foreach_set(albedo.astype(np.float32).ravel())
        texture.image.pack()
        tree.links.new(texture.outputs[0], shader.inputs[0])
        return obj

    def bake(self, samples):
        """The light that falls on each panel's vertices. It sets the lamp by the exposure."""
        scene, objects = new_shot("CYCLES", samples=samples), self.add_meshes()
        for obj in objects:
            obj.select_set(True)
        bpy.context.view_layer.objects.active = objects[0]
        bpy.ops.object.join()
        scene.cycles.use_denoising = False
        bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, target="VERTEX_COLORS")
        mesh = objects[0].data
        light, places = (np.empty((len(mesh.vertices), n), np.float32) for n in (4, 3))
        mesh.color_attributes["Baked"].data.foreach_get("color", light.ravel())
        mesh.vertices.foreach_get("co", places.ravel())
        gain = _EXPOSED_TO / (0.45 * light[:, :3].mean())
        self.lamp_radiance *= gain
        found = dict(zip(map(bytes, places), gain * light[:, :3], strict=True))
        points = [p.points(p.shares(_BAKED_SPACING, inset=0.02)).astype(np.float32) for p in self.panels]
        return [np.array([[found[bytes(point)] for point in row] for row in own]) for own in points]

    def write_scan(self, path, spacing, baked=None):
        """As a camera has it: in display values, with the lamp clipped. Unbaked, its light is even."""
        parts = []
        for number, panel in enumerate(self.panels):
            shares = panel.shares(spacing).reshape(-1, 2)
            shares += self._random.uniform(-0.2, 0.2, shares.shape) * spacing / panel.sides
            light = panel.albedo(shares) * (_between(baked[number], shares) if baked else 0.6) + panel.is_lamp
            display = np.where(
                light < 0.0031308, 12.92 * light, 1.055 * light.clip(0, 1) ** (1 / 2.4) - 0.055
            )
            axes = np.array([panel.across, panel.upward]) / panel.sides[:, None]
            turn = Matrix([*axes, np.cross(*axes)]).transposed().to_quaternion()
            scale = np.array([0.7, 0.7, 0.05]) * spacing
            parts.append(Splats(panel.points(shares), scale, display, 0.97, turn[:]))
        return write_sog(path, join(parts))


def _between(grid, shares):
    place = shares[:, ::-1].clip(0, 1 - 1e-9) * (np.array(grid.shape[:2]) - 1)
    first, rest = place.astype(int), place % 1
    return sum(
        grid[*(first + step).T] * np.where(step, rest, 1 - rest).prod(axis=1, keepdims=True)
        for step in product((0, 1), repeat=2)
    )


def new_shot(engine, size=(320, 200), samples=64):
    bpy.ops.wm.read_homefile(use_empty=True, load_ui=False)
    scene = bpy.context.scene
    scene.render.engine, scene.render.dither_intensity = engine, 0
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples, scene.eevee.taa_render_samples = samples, min(samples, 16)
    scene.cycles.diffuse_bounces = 8
    scene.world = bpy.data.worlds.new("World")
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.camera.data.lens = 30
    aim(scene.camera, (0.2, -2.1, 1.15), (0, 0.1, 0.25))
    return scene


def aim(camera, eye, target):
    camera.location = eye
    camera.rotation_euler = (Vector(eye) - Vector(target)).to_track_quat("Z", "Y").to_euler()


def add_ball(kind, location=None):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=BALL_RADIUS)
    mesh = bpy.context.object.data
    bpy.data.objects.remove(bpy.context.object)
    mesh.shade_smooth()
    obj, _, shader = _shaded(mesh, "BsdfPrincipled")
    obj.name, obj.location = kind, location or BALLS[kind]
    values = {
        "diffuse": {"Roughness": 1, "Specular IOR Level": 0},
        "chrome": {"Metallic": 1, "Roughness": 0, "Base Color": (0.9, 0.9, 0.9, 1)},
        "glass": {"Transmission Weight": 1, "Roughness": 0, "Base Color": (1, 1, 1, 1)},
    }
    for name, value in values[kind].items():
        shader.inputs[name].default_value = value
    mesh.materials[0].use_raytrace_refraction = kind == "glass"
    return obj


def _shaded(mesh, kind):
    material = bpy.data.materials.new(kind)
    tree = material.node_tree
    shader = tree.nodes.new(f"ShaderNode{kind}")
    tree.links.new(shader.outputs[0], tree.nodes["Material Output"].inputs[0])
    mesh.materials.append(material)
    bpy.context.scene.collection.objects.link(obj := bpy.data.objects.new(mesh.name, mesh))
    return obj, tree, shader


def write_truth(seed, folder, size, samples):
    """Its scan, and Cycles' pictures of the room itself: `empty.png`, and `true.png` with the balls."""
    room = Room(seed)
    room.write_scan(folder / "room.sog", 0.025, room.bake(4 * samples))
    new_shot("CYCLES", size, samples)
    room.add_meshes()
    render_to(folder / "empty.png")
    for kind in BALLS:
        add_ball(kind)
    render_to(folder / "true.png")
    return room


def scanned_shot(path, engine, size, samples):
    """The scan is active."""
    new_shot(engine, size, samples)
    for kind in BALLS:
        add_ball(kind)
    bpy.ops.splat_stream.import_scene(filepath=str(path), up_axis="+Z")


def decibels_over_the_balls(folder, picture):
    """Where they, or their shadows, change the true picture."""
    empty, true = (load_picture(folder / name) for name in ("empty.png", "true.png"))
    is_changed = np.abs(true - empty).max(axis=2) > 0.03
    return psnr(load_picture(picture)[is_changed], true[is_changed])
