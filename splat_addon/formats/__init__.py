"""Bytes to arrays: where files come from, and what SOG and RAD files mean. No bpy, no gpu."""
