void main()
{
  result = presented(texture(layer, place));
}
