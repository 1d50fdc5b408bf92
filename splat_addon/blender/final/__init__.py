"""Final frames: the splat layer in Cycles, EEVEE and Workbench renders, and our own render engine."""


def register() -> None:
    pass


def unregister() -> None:
    pass
