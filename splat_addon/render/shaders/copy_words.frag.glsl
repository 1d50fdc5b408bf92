/* Copies rows of an integer texture, one word to a pixel. */

void main()
{
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  result = texelFetch(words, ivec2(pixel.x / channels, first_row + pixel.y), 0)[pixel.x % channels];
}
