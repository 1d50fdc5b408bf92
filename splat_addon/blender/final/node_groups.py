"""The compositor node groups that lay the exact picture of the splats into a render.

A picture comes as two images. *Captured* holds premultiplied display values. *Light* holds the same in
scene light, over black or on transparent film over nothing, and as its alpha the share of each pixel that
the picture stands for: less than 1 in a blur, and 0 where the render is to stay as it is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from .graph import CompositorGraph, Operand, Term
from .temporary import ROLE, marked

SHARPEN, DEPTH_TEST = "sharpen", "depth_test"
OVER, TO_DISPLAY, FROM_DISPLAY = "over", "to_display", "from_display"
# What is brighter, and is seen through a scan, is left as the engine rendered it.
_BRIGHTEST_BACKDROP = 4.0
# How closely a pixel must match an impostor's own light to count as a direct view of it.
_RELATIVE_TOLERANCE, _TOLERANCE = 0.03, 0.003
_NEIGHBOURHOOD_PIXELS = 2.0
# Below this squared difference, two colours say nothing of how they share a pixel.
_LEAST_CONTRAST = 0.01
_OUTLINE_ERROR = 0.3


def group(role: str) -> bpy.types.NodeTree:
    """Made on first use. It is saved, because a node whose group is missing loses its links."""
    found: Any = next((tree for tree in bpy.data.node_groups if tree.get(ROLE) == role), None)
    if not found:
        # A leading dot keeps a group out of Blender's menus.
        found = marked(bpy.data.node_groups.new(".Splat Stream", "CompositorNodeTree"), role, is_saved=True)
        RECIPES[role](CompositorGraph(found))
    return found


def _call(add: CompositorGraph, role: str, *arguments: Operand) -> Term:
    return add("CompositorNodeGroup", *arguments, node_tree=group(role))


def _white_balance(add: CompositorGraph, color: Term) -> Term:
    node = add.node("CompositorNodeColorBalance", color, name="White Balance", mute=True)
    node.inputs["Type"].default_value = "White Point"
    return Term(add, node.outputs[0])


def _to_display(add: CompositorGraph) -> None:
    (color,) = add.inputs(("Color",))
    exposed = _white_balance(add, color) * add.math("POWER", 2.0, add("ShaderNodeValue", name="Exposure"))
    shown = add("CompositorNodeConvertToDisplay", exposed, False, name="View").clamped()
    add.results(
        Color=add("ShaderNodeGamma", shown, add.math("DIVIDE", 1.0, add("ShaderNodeValue", name="Gamma")))
    )


def _from_display(add: CompositorGraph) -> None:
    (color,) = add.inputs(("Color",))
    shown = add("ShaderNodeGamma", color.clamped(), add("ShaderNodeValue", name="Gamma"))
    exposed = add("CompositorNodeConvertToDisplay", shown, True, name="View")
    gain = add.math("POWER", 0.5, add("ShaderNodeValue", name="Exposure"))
    add.results(Color=_white_balance(add, exposed * gain))


def _over(add: CompositorGraph) -> None:
    """Splats over a backdrop, blended as display values, as they were when the capture was trained."""
    captured, light, backdrop, is_transparent = add.inputs(
        ("Captured", "Light", "Backdrop"), ("Transparent",)
    )
    opacity, share, backdrop_alpha = map(add.alpha, (captured, light, backdrop))
    seen = (1 - opacity) * backdrop_alpha
    alpha, own_alpha = opacity + seen, opacity.at_least(1 - is_transparent)
    shown = _call(add, TO_DISPLAY, backdrop / backdrop_alpha)
    blended = _call(add, FROM_DISPLAY, (captured + shown * seen) / alpha) * alpha
    # Blender's inverse loses the detail of saturated colours, so it only gives what the backdrop changes.
    change = blended - _call(add, FROM_DISPLAY, captured / own_alpha) * own_alpha
    # Light that the display cannot show passes through linearly.
    beyond = backdrop * (1 - opacity) - _call(add, FROM_DISPLAY, shown) * seen
    result = backdrop.towards(light + change + beyond, share * (opacity > 0.0))
    add.results(Image=add.color(result, backdrop_alpha.towards(alpha, share)))


def _sharpen(add: CompositorGraph) -> None:
    """The pixel filter and the denoiser soften an impostor. Where it is seen directly, it is replaced."""
    colors = ("Image", "Noisy", "Impostor", "Drawing", "Captured", "Light", "Guide")
    image, noisy, impostor, drawing, captured, light, guide, matte, is_transparent = add.inputs(
        colors, ("Matte", "Transparent")
    )
    region, is_solid, least_mean_matte, least_matte = add.channels(guide)
    is_clear, opacity, noisy_alpha = region > 0.0, add.alpha(captured), add.alpha(noisy)
    rest, rest_alpha, through = noisy - impostor, noisy_alpha - matte, (1 - matte).clamped()
    mean = partial(add.mean_around, pixels=_NEIGHBOURHOOD_PIXELS)

    # The engine's sum differs from the impostor's own where a pane or a volume lies in front,
    unexplained = (rest - rest.clamped(through * _BRIGHTEST_BACKDROP)).length()
    is_direct = (2 - unexplained / (impostor.length() * _RELATIVE_TOLERANCE + _TOLERANCE)).clamped()
    is_direct *= 1 - add.alpha(drawing)
    # and its matte falls short where a mesh does.
    mean_matte = mean(matte)
    is_covered = (mean(least_mean_matte) > mean_matte).at_least(least_matte > matte)
    is_open = (is_direct * (1 - is_covered)).at_least(is_clear)

    # With nothing in front, the rest is the backdrop. Where too little of it shows, the neighbours tell.
    mean_rest, mean_through = mean(add.color(rest, rest_alpha)), (1 - mean_matte).at_least(1e-3)
    is_known = (through * 20.0).clamped()
    backdrop = (mean_rest / mean_through).towards(rest / through, is_known)
    backdrop = backdrop.clamped(is_clear * 1e9 + _BRIGHTEST_BACKDROP)
    backdrop_alpha = (add.alpha(mean_rest) / mean_through).towards(rest_alpha / through, is_known).clamped()
    backdrop_alpha = backdrop_alpha.at_least((1 - is_transparent) * (noisy_alpha > 0.999))
    over = _call(add, OVER, captured, light, add.color(backdrop, backdrop_alpha), is_transparent)
    # Light that the backdrop does not account for, as of a thin haze, stays.
    leftover = (mean_rest - backdrop * (1 - mean_matte)).towards(rest - backdrop * through, is_known)
    exact = over + leftover * (1 - is_clear)
    exact_alpha = add.alpha(over) + (rest_alpha - backdrop_alpha * through) * (1 - is_clear)

    # At a mesh's edge the engine's coverage stays. Solid splats get their own colour there, and
    # translucent ones the correction of their neighbours, so that no halo is left.
    nearby = add.mean_around(add.color((exact - noisy) * is_open, matte * is_open), 2 * _NEIGHBOURHOOD_PIXELS)
    correction = nearby / add.alpha(nearby).at_least(1e-3) * matte
    at_edge = noisy + correction.towards(light / opacity * matte - impostor, is_solid) * is_direct
    result, alpha = at_edge.towards(exact, is_open), noisy_alpha.towards(exact_alpha, is_open)

    # On transparent film a shadow catcher hides the impostor, and leaves room for the picture under it.
    room = (1 - alpha) * (region * -1.0 > 0.0) * (1 - is_open) * (1 - matte / opacity).clamped()
    result, alpha = result + light * room, alpha + opacity * room

    # The denoiser also smooths the impostor's outline, so it may change no more than the backdrop's noise.
    noise = (rest - mean_rest / mean_through * through).length()
    most = (noise + mean(noise)) * 3.0 + (1 - is_open) * 1e9
    denoised = 1 - (matte * is_direct).at_least(is_clear).clamped()
    result += (image - noisy).at_most(most).at_least(most * -1.0) * denoised
    alpha += (add.alpha(image) - noisy_alpha) * denoised

    has_splats = add.alpha(light) > 0.0
    alpha = add.alpha(image).towards(alpha, has_splats)
    add.results(Image=add.color(image.towards(result, has_splats), alpha), Alpha=alpha)


def _depth_test(add: CompositorGraph) -> None:
    """For renders that cannot show an impostor: two layers of splats against the Depth pass."""
    colors = ("Image", "Far Captured", "Far Light", "Near Captured", "Near Light", "Guide")
    image, *layers, guide, mesh_depth, is_transparent = add.inputs(colors, ("Depth", "Transparent"))
    depth = mesh_depth
    for captured, light, own_depth in zip(layers[::2], layers[1::2], add.channels(guide), strict=False):
        is_seen = mesh_depth > own_depth
        inside, outside = add.eroded(is_seen), add.eroded(1 - is_seen)
        behind, before = _spread(add, image, inside, 2.0), _spread(add, image, outside, 4.0)
        # The Depth pass has no soft edges. A pixel's colour tells how the two sides share it.
        contrast = behind - before
        by_outline = add.channels(add("CompositorNodeAntiAliasing", is_seen))[0]
        alpha_contrast, own_alpha = (
            add.alpha(behind) - add.alpha(before),
            add.alpha(image) - add.alpha(before),
        )
        share = (image - before).dot(contrast) + own_alpha * alpha_contrast + by_outline * _LEAST_CONTRAST
        share /= contrast.dot(contrast) + alpha_contrast * alpha_contrast + _LEAST_CONTRAST
        share = share.at_least(by_outline - _OUTLINE_ERROR).at_most(by_outline + _OUTLINE_ERROR)
        share = share.clamped(1 - outside).at_least(inside)
        covered = _call(add, OVER, captured, light, behind, is_transparent)
        # Mixed anew, since what the splats hide must leave no trace at the edge.
        anew = (1 - outside) * add.alpha(captured).clamped() * (add.alpha(light) > 0.0)
        added = image + (covered - behind) * share
        alpha = add.alpha(image) + (add.alpha(covered) - add.alpha(behind)) * share
        image = add.color(added.towards(before.towards(covered, share), anew), alpha)
        is_solid = is_seen * (add.alpha(captured) > 0.5)
        depth = depth * (1 - is_solid) + own_depth * is_solid
    add.results(Image=image, Alpha=alpha, Depth=depth)


def _spread(add: CompositorGraph, image: Term, is_known: Term, pixels: float) -> Term:
    """The image, with the known pixels carried a little into the others."""
    weight = add.mean_around(is_known, pixels)
    known = add.mean_around(add.color(image * is_known, add.alpha(image) * is_known), pixels)
    is_spread = (weight > 1e-3) * (1 - is_known)
    alpha = add.alpha(image).towards(add.alpha(known) / weight, is_spread)
    return add.color(image.towards(known / weight, is_spread), alpha)


RECIPES: dict[str, Callable[[CompositorGraph], None]] = {
    SHARPEN: _sharpen,
    DEPTH_TEST: _depth_test,
    OVER: _over,
    TO_DISPLAY: _to_display,
    FROM_DISPLAY: _from_display,
}
