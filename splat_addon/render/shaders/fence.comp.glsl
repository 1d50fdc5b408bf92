/* Does nothing. Blender puts a memory barrier after each dispatch, and has no other way to ask for one. */

void main() {}
