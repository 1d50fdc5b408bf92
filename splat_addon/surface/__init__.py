"""A mesh that follows a scan. It is made in workers, and needs no GPU.

Each splat is spread over the cells of a sparse grid as a disc of optical depth (`depositing`). Where enough
has gathered to stop half of the light, a shell of quads is drawn in to the matter's middle (`meshing`).
"""
