"""A scan as glowing geometry, so that Cycles or EEVEE itself decides what hides what."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.view import Projection
from ...engine.depth_layers import DepthLayers
from ..brackets import light_nothing
from ..placements import Instance
from . import temporary
from .graph import Graph, Term

ROLE = "impostor"
# The passes in which it reports its own share of each pixel.
COLOR_PASS, MATTE_PASS = "Splat Stream Color", "Splat Stream Matte"
PLACE = "splat_stream_place"
_ATTRIBUTES: dict[str, Any] = {
    "position": ("FLOAT_VECTOR", "POINT", "vector", np.float32),
    PLACE: ("FLOAT_VECTOR", "POINT", "vector", np.float32),
    "material_index": ("INT", "FACE", "value", np.int32),
    "has_far": ("FLOAT", "FACE", "value", np.float32),
}
_APART = 2e-5
_UNSEEN_BY = ("diffuse", "glossy", "shadow", "volume_scatter")


class Rays(Enum):
    CAMERA = "it is seen directly"
    HOLDOUT = "it cuts a hole"
    REFRACTED = "it is seen through glass"


@dataclass(frozen=True)
class Surfaces:
    layers: DepthLayers
    textures: Sequence[Array]  # near and far: premultiplied light, for each pixel of the window
    cells: Array  # (near and far, rows, columns): those that get a face
    is_hidden: Array  # the cells in which the far surface is left out of the report
    instances: Sequence[Instance]  # by the numbers of `layers.owners`
    overscan: float  # in pixels: the edges are drawn out this far, for rays that leave the picture


class Impostor:
    """One object for each scan, so that each has its own matte and motion. For the main thread."""

    def __init__(
        self,
        layer: bpy.types.ViewLayer,
        surfaces: Surfaces,
        rays: Rays,
        is_one_of_several: bool,
        earlier: int,
    ) -> None:
        scene: Any = layer.id_data
        self._pose, self._alpha_threshold = surfaces.layers.view.camera_to_world, layer.pass_alpha_threshold
        self._images = [temporary.fill(temporary.new_image(ROLE), each) for each in surfaces.textures]
        # Each texel then lies in one cell, so nothing leaks where one surface takes over from the other.
        self._interpolation = "Linear" if rays == Rays.REFRACTED else "Closest"
        self._is_eevee = str(scene.render.engine) != "CYCLES"
        self._parts: dict[Hashable, tuple[bpy.types.Object, Array]] = {}
        materials = [self._material(rays, is_one_of_several, is_near) for is_near in (True, False)]
        faces, owners = _faces(surfaces)
        # Cycles meets only one of two faces that coincide, as those of two eyes may.
        is_parallel = surfaces.layers.view.projection == Projection.ORTHOGRAPHIC
        faces["position"][..., 2 * is_parallel :] *= 1 + _APART * earlier
        for number in np.unique(owners):
            instance, own = surfaces.instances[number], owners == number
            mesh = _mesh({name: values[own] for name, values in faces.items()})
            for material in materials:
                mesh.materials.append(material)
            obj = temporary.marked(bpy.data.objects.new(f"{instance.object.name} Splats", mesh), ROLE)
            obj.matrix_world, obj.pass_index = Matrix(self._pose), instance.object.pass_index
            obj.lightgroup, obj.hide_viewport, obj.is_holdout = (
                instance.owner.lightgroup,
                True,
                rays == Rays.HOLDOUT,
            )
            obj.visible_camera, obj.visible_transmission = rays != Rays.REFRACTED, rays == Rays.REFRACTED
            obj.hide_probe_volume = obj.hide_probe_sphere = obj.hide_probe_plane = True
            for kind in _UNSEEN_BY:
                setattr(obj, f"visible_{kind}", False)
            scene.collection.objects.link(obj)
            self._parts[instance.key] = obj, np.linalg.solve(instance.matrix, self._pose)

    def move(self, matrices: dict[Hashable, Array]) -> None:
        """Follow the scans to another moment."""
        for key, (obj, from_scan) in self._parts.items():
            if key in matrices and (matrix := Matrix(matrices[key] @ from_scan)) != obj.matrix_world:
                obj.matrix_world = matrix

    def show_behind_shadow_catchers(self, scene: bpy.types.Scene, layer: bpy.types.ViewLayer) -> None:
        """Cycles shows nothing behind a catcher but the world, so the scan is painted on a copy of that."""
        users = layer.world_override or scene.world
        world = temporary.marked(users.copy() if users else bpy.data.worlds.new("World"), ROLE, is_saved=True)
        world["replaces"] = layer.world_override
        add = Graph(world.node_tree)
        if all(node.type in ("BACKGROUND", "OUTPUT_WORLD") for node in add.tree.nodes):
            world.cycles.sampling_method = "NONE"
        output = add.tree.get_output_node("CYCLES") or add.node("ShaderNodeOutputWorld")
        own = next((Term(add, link.from_socket) for link in output.inputs[0].links if users), None)
        # It shows the surfaces that the ray has not passed.
        is_caught = add.named("ShaderNodeLightPath", "Is Camera Ray")
        passed = add.named("ShaderNodeLightPath", "Transparent Depth")
        near, far = self._textures(add, add.named("ShaderNodeTexCoord", "Window"))
        is_caught, is_first = is_caught * (1 - (passed > 1.0)), 1 - (passed > 0.0)
        color, alpha = _together([each * is_first for each in near], far)
        _report(add, color * is_caught * is_first, alpha * is_caught * is_first)
        behind = add("ShaderNodeMixShader", alpha * is_caught, own)
        surface = add("ShaderNodeAddShader", add("ShaderNodeBackground", color, is_caught), behind)
        add.tree.links.new(surface.socket, output.inputs[0])
        layer.world_override = world

    def _textures(self, add: Graph, place: Term) -> list[list[Term]]:
        return [
            add.outputs(
                "ShaderNodeTexImage", place, image=each, extension="EXTEND", interpolation=self._interpolation
            )
            for each in self._images
        ]

    def _material(self, rays: Rays, is_one_of_several: bool, is_near: bool) -> bpy.types.Material:
        material = temporary.marked(bpy.data.materials.new("Splat Stream"), ROLE)
        material.surface_render_method = "DITHERED"
        light_nothing(material)
        material.node_tree.nodes.clear()
        add = Graph(material.node_tree)
        place = add.outputs("ShaderNodeAttribute", attribute_name=PLACE)[1]
        near, far = self._textures(add, place / place.dot((0, 0, 1)))
        color, alpha = near if is_near else far
        is_shown = self._is_own_view(add) if is_one_of_several else add("ShaderNodeMath", 1.0, 0.0)
        if rays == Rays.REFRACTED:
            # It must not light what is around the glass.
            is_shown *= 1 - (add.named("ShaderNodeLightPath", "Diffuse Depth") > 0.0)
        elif rays == Rays.CAMERA and self._is_eevee:
            # Each of EEVEE's samples ends on one surface.
            _report(add, color / alpha, is_shown)
        elif rays == Rays.CAMERA:
            # Cycles adds up the reports unweighted, as far as the first surface that is opaque enough for
            # its passes. If that is the near one, it speaks for both.
            share = (1 - near[1]) * add.outputs("ShaderNodeAttribute", attribute_name="has_far")[2]
            reported = [each * share for each in far]
            if is_near:
                is_last = 1 - add.math("LESS_THAN", alpha, self._alpha_threshold)
                reported = [own + behind * is_last for own, behind in zip(near, reported, strict=True)]
            _report(add, *(each * is_shown for each in reported))
        through = add("ShaderNodeBsdfTransparent", 1 - alpha * is_shown)
        add.node(
            "ShaderNodeOutputMaterial",
            add("ShaderNodeAddShader", add("ShaderNodeEmission", color, is_shown), through),
        )
        return material

    def _is_own_view(self, add: Graph) -> Term:
        """All views of a stereo frame share one scene, and each must see only its own impostor."""
        spaces = {"convert_from": "CAMERA", "convert_to": "WORLD"}
        eye = add("ShaderNodeVectorTransform", (0, 0, 0), vector_type="POINT", **spaces)
        right = add("ShaderNodeVectorTransform", (1, 0, 0), vector_type="VECTOR", **spaces)
        own_eye, own_right = (
            add("ShaderNodeCombineXYZ", *self._pose[:3, column].tolist()) for column in (3, 0)
        )
        rounding = 1e-4 + 1e-6 * float(np.abs(self._pose[:3, 3]).max())
        return 1 - ((eye - own_eye).length() + (right - own_right).length() > rounding)


def remove() -> None:
    for scene in bpy.data.scenes:
        for layer in scene.view_layers:
            if layer.world_override and layer.world_override.get(temporary.ROLE) == ROLE:
                layer.world_override = layer.world_override.get("replaces")
    temporary.remove(ROLE)


def _together(near: list[Term], far: list[Term]) -> tuple[Term, Term]:
    return near[0] + far[0] * (1 - near[1]), near[1] + far[1] * (1 - near[1])


def _report(add: Graph, color: Term, matte: Term) -> None:
    add.node("ShaderNodeOutputAOV", color, aov_name=COLOR_PASS)
    add.node("ShaderNodeOutputAOV", None, matte, aov_name=MATTE_PASS)


def _faces(surfaces: Surfaces) -> tuple[dict[str, Array], Array]:
    """Each face's attributes, with its corners in the camera's space and in the textures, and its owner."""
    layers, view, window = surfaces.layers, surfaces.layers.view, surfaces.layers.window
    # A ring of cells around the window repeats its edge.
    ring = ((0, 0), (1, 1), (1, 1))
    surface, row, column = (each[:, None] for each in np.nonzero(np.pad(surfaces.cells, ring, mode="edge")))
    up, right = np.array([(0, 0, 1, 1), (0, 1, 1, 0)])
    x, y = (
        np.concatenate([[-surfaces.overscan], nodes[:-1], [size, size + surfaces.overscan]])[index]
        for nodes, size, index in (
            (layers.columns, window.width, column + right),
            (layers.rows, window.height, row + up),
        )
    )
    inner_row, inner_column = (
        (row - 1).clip(0, len(layers.rows) - 2),
        (column - 1).clip(0, len(layers.columns) - 2),
    )
    corner = 2 * (row - 1 + up - inner_row).clip(0, 1) + (column - 1 + right - inner_column).clip(0, 1)
    depth = layers.depths[surface, corner, inner_row, inner_column]

    across = (x + window.x - view.centre[0]) / view.focal[0]
    upward = (y + window.y - view.centre[1]) / view.focal[1]
    spread = np.ones_like(depth) if view.projection == Projection.ORTHOGRAPHIC else depth
    positions = [across * spread, upward * spread, -depth]
    if view.projection == Projection.EQUIRECTANGULAR:
        across, upward = across.clip(-np.pi, np.pi), upward.clip(-np.pi / 2, np.pi / 2)
        level = depth * np.cos(upward)
        positions = [level * np.sin(across), depth * np.sin(upward), -level * np.cos(across)]
    # Homogeneous, so that a face which runs away from the camera keeps its texture in place.
    places = [x / window.width * spread, y / window.height * spread, spread]
    faces = {
        "position": np.stack(positions, axis=-1),
        PLACE: np.stack(places, axis=-1),
        "material_index": surface,
        "has_far": ~surfaces.is_hidden[inner_row, inner_column],
    }
    return faces, layers.owners[surface, inner_row, inner_column][:, 0]


def _mesh(faces: dict[str, Array]) -> bpy.types.Mesh:
    mesh, corners = temporary.marked(bpy.data.meshes.new("Splat Stream"), ROLE), faces["position"].size // 3
    mesh.vertices.add(corners)
    mesh.loops.add(corners)
    mesh.polygons.add(corners // 4)
    mesh.attributes[".corner_vert"].data.foreach_set("value", np.arange(corners, dtype=np.int32))
    mesh.polygons.foreach_set("loop_start", np.arange(0, corners, 4, dtype=np.int32))
    for name, values in faces.items():
        kind, domain, field, dtype = _ATTRIBUTES[name]
        attribute = mesh.attributes.get(name) or mesh.attributes.new(name, kind, domain)
        attribute.data.foreach_set(field, values.astype(dtype).ravel())
    mesh.update(calc_edges=True)
    return mesh
