"""A view and a budget to a selection. Imports neither `bpy` nor `gpu`."""
