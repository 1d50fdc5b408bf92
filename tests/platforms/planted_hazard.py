"""Run under the validation layer: one draw samples the texture that it draws into."""

from splat_addon.render.renderer import Renderer
from splat_addon.render.textures import GpuMemory
from splat_addon.streaming.budget import MB, Budget

renderer = Renderer(GpuMemory(Budget(MB)))
layer = renderer.memory.texture("target", (8, 8), "RGBA16F")
layer.clear()
with layer.framebuffer().bind():
    renderer.present(layer, is_linear=False)
layer.read()
