void main()
{
  result = vec4(depth, 0.0, 0.0, 1.0);
}
