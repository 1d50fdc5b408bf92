"""A selection to resident data: budget, residency, workers, cache. Imports neither `bpy` nor `gpu`."""
