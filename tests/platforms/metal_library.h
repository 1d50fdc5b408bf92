/* Stands in for Metal's standard library, so that clang can check a shader as C++. It only declares.
 *
 * Add nothing that the Metal Shading Language lacks: what GLSL has and Metal has not is what we look for.
 * SWIZZLES_OF_2 to SWIZZLES_OF_4 come from metal.py. */

/* Address spaces are not checked. */
#define thread
#define threadgroup
#define device
#define constant const

using half = _Float16;
using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using int32_t = int;
using uint32_t = unsigned int;

namespace metal {

template<bool Condition, typename T = void> struct enable_if {};
template<typename T> struct enable_if<true, T> { using type = T; };
template<bool Condition, typename T = void> using enable_if_t = typename enable_if<Condition, T>::type;

template<bool Condition, typename Then, typename Else> struct conditional { using type = Else; };
template<typename Then, typename Else> struct conditional<true, Then, Else> { using type = Then; };

template<typename T, int N> struct vec;

}  // namespace metal

/* The stand-in's own workings, which shaders must not see. */
namespace stand_in {

template<typename T> constexpr int components = __is_arithmetic(T) || __is_same(T, half) ? 1 : 100;
template<typename T, int N> constexpr int components<metal::vec<T, N>> = N;

template<typename T> constexpr bool is_real = __is_same(T, float) || __is_same(T, half);
template<typename From, typename To> constexpr bool truncates = is_real<From> && !is_real<To>;

/* As in Metal, a swizzle can be read and assigned, and no reference can bind to it. */
#define SWIZZLE(size, name) __declspec(property(get = get##size, put = put##size)) metal::vec<T, size> name;
#define ACCESSORS(size) \
  metal::vec<T, size> get##size() const; \
  metal::vec<T, size> put##size(metal::vec<T, size>);

template<typename T> struct accessors { ACCESSORS(2) ACCESSORS(3) ACCESSORS(4) };

template<typename T, int N> struct members;
template<typename T> struct members<T, 2> : accessors<T> {
  union { T x, r; };
  union { T y, g; };
  SWIZZLES_OF_2
};
template<typename T> struct members<T, 3> : accessors<T> {
  union { T x, r; };
  union { T y, g; };
  union { T z, b; };
  T padding_;
  SWIZZLES_OF_3
};
template<typename T> struct members<T, 4> : accessors<T> {
  union { T x, r; };
  union { T y, g; };
  union { T z, b; };
  union { T w, a; };
  SWIZZLES_OF_4
};

#undef SWIZZLE
#undef ACCESSORS

}  // namespace stand_in

namespace metal {

/* Vectors and matrices */

#define ARITHMETIC(op) \
  friend vec operator op(vec, vec); \
  vec &operator op##=(vec);
#define COMPARISON(op) friend vec<bool, N> operator op(vec, vec);
#define SCALAR_THAT(condition) \
  template<typename U, enable_if_t<stand_in::components<U> == 1 && (condition), int> = 0>

/* A scalar spreads over a vector by itself. One vector never becomes another, although it does in GLSL. */
template<typename T, int N> struct vec : stand_in::members<T, N> {
  vec() = default;
  SCALAR_THAT((!stand_in::truncates<U, T>)) vec(U);
  SCALAR_THAT((stand_in::truncates<U, T>)) explicit vec(U);
  template<typename U> explicit vec(vec<U, N>);
  template<typename... Parts,
           enable_if_t<(sizeof...(Parts) > 1) && (stand_in::components<Parts> + ... + 0) == N, int> = 0>
  vec(Parts...)
  {
    static_assert(((stand_in::components<Parts> == 1 || __is_same(Parts, vec<T, 2>) ||
                    __is_same(Parts, vec<T, 3>)) && ...),
                  "a vector is built from scalars, and from vectors of its own element type");
  }

  T &operator[](int);
  T operator[](int) const;
  vec operator+() const;
  vec operator-() const;
  vec operator~() const;
  vec<bool, N> operator!() const;
  ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/) ARITHMETIC(%)
  ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(^) ARITHMETIC(<<) ARITHMETIC(>>)
  COMPARISON(==) COMPARISON(!=) COMPARISON(<) COMPARISON(<=) COMPARISON(>) COMPARISON(>=)
};

#undef ARITHMETIC
#undef COMPARISON
#undef SCALAR_THAT

#define VECTORS(T) \
  using T##2 = vec<T, 2>; \
  using T##3 = vec<T, 3>; \
  using T##4 = vec<T, 4>;
VECTORS(bool) VECTORS(uchar) VECTORS(short) VECTORS(ushort) VECTORS(int) VECTORS(uint) VECTORS(half) VECTORS(float)
#undef VECTORS

template<typename T, int Columns, int Rows> struct matrix {
  matrix() = default;
  explicit matrix(T diagonal);
  template<typename... Parts,
           enable_if_t<(sizeof...(Parts) == Columns && (__is_same(Parts, vec<T, Rows>) && ...)) ||
                           (sizeof...(Parts) == Columns * Rows && ((stand_in::components<Parts> == 1) && ...)),
                       int> = 0>
  matrix(Parts...);

  vec<T, Rows> &operator[](int);
  vec<T, Rows> operator[](int) const;
  friend matrix operator+(matrix, matrix);
  friend matrix operator-(matrix, matrix);
  friend matrix operator*(matrix, T);
  friend matrix operator*(T, matrix);
  friend vec<T, Rows> operator*(matrix, vec<T, Columns>);
  friend vec<T, Columns> operator*(vec<T, Rows>, matrix);
  template<int K> matrix<T, K, Rows> operator*(matrix<T, K, Columns>) const;
};

#define MATRICES(columns) \
  using float##columns##x2 = matrix<float, columns, 2>; \
  using float##columns##x3 = matrix<float, columns, 3>; \
  using float##columns##x4 = matrix<float, columns, 4>;
MATRICES(2) MATRICES(3) MATRICES(4)
#undef MATRICES

template<typename T, int Columns, int Rows> matrix<T, Rows, Columns> transpose(matrix<T, Columns, Rows>);
template<typename T, int N> T determinant(matrix<T, N, N>);

/* Functions. They are overloads, as Metal's are, so that max(1u, 0) is ambiguous here too.
 * V is the type, and I and B are the integer and boolean types of its size. */

#define ANY_NUMBER(V, I, B) \
  V abs(V); V min(V, V); V max(V, V); V clamp(V, V, V); V select(V, V, B);
#define INTEGER(V, I, B) \
  ANY_NUMBER(V, I, B) \
  V clz(V); V ctz(V); V popcount(V); V reverse_bits(V); V rotate(V, V); V mulhi(V, V); \
  V extract_bits(V, uint, uint); V insert_bits(V, V, uint, uint);
#define REAL(V, I, B) \
  ANY_NUMBER(V, I, B) \
  V sin(V); V cos(V); V tan(V); V asin(V); V acos(V); V atan(V); V atan2(V, V); \
  V sinh(V); V cosh(V); V tanh(V); V asinh(V); V acosh(V); V atanh(V); \
  V exp(V); V exp2(V); V exp10(V); V log(V); V log2(V); V log10(V); V pow(V, V); V sqrt(V); V rsqrt(V); \
  V floor(V); V ceil(V); V round(V); V rint(V); V trunc(V); V fract(V); V fmod(V, V); V modf(V, V &); \
  V fabs(V); V fmin(V, V); V fmax(V, V); V fma(V, V, V); V copysign(V, V); V ldexp(V, I); V frexp(V, I &); \
  V sign(V); V saturate(V); V mix(V, V, V); V step(V, V); V smoothstep(V, V, V); \
  B isnan(V); B isinf(V); B isfinite(V); B signbit(V); \
  V dfdx(V); V dfdy(V); V fwidth(V);
#define EVERY_SIZE(FUNCTIONS, T) \
  FUNCTIONS(T, int, bool) FUNCTIONS(T##2, int2, bool2) FUNCTIONS(T##3, int3, bool3) FUNCTIONS(T##4, int4, bool4)

EVERY_SIZE(INTEGER, int) EVERY_SIZE(INTEGER, uint) EVERY_SIZE(REAL, half) EVERY_SIZE(REAL, float)

/* Unlike GLSL's, these take no scalars. */
#define GEOMETRIC(V) \
  float dot(V, V); float length(V); float length_squared(V); float distance(V, V); \
  V normalize(V); V reflect(V, V); V refract(V, V, float); V faceforward(V, V, V);
GEOMETRIC(float2) GEOMETRIC(float3) GEOMETRIC(float4)
float3 cross(float3, float3);

#undef ANY_NUMBER
#undef INTEGER
#undef REAL
#undef EVERY_SIZE
#undef GEOMETRIC

template<int N> bool any(vec<bool, N>);
template<int N> bool all(vec<bool, N>);
bool any(bool);
bool all(bool);

uint pack_float_to_unorm4x8(float4);
uint pack_float_to_snorm4x8(float4);
uint pack_float_to_unorm2x16(float2);
uint pack_float_to_snorm2x16(float2);
float4 unpack_unorm4x8_to_float(uint);
float4 unpack_snorm4x8_to_float(uint);
float2 unpack_unorm2x16_to_float(uint);
float2 unpack_snorm2x16_to_float(uint);

template<typename To, typename From> To as_type(From)
{
  static_assert(sizeof(To) == sizeof(From), "as_type needs types of one size");
  return To();
}

void discard_fragment();

/* Textures. Only the two-dimensional ones can be used; Blender's headers name the others. */

enum class access { sample, read, write, read_write };
enum class address { clamp_to_zero, clamp_to_edge, repeat };
enum class component { x, y, z, w };
enum class coord { normalized, pixel };
enum class filter { nearest, linear };

struct sampler { template<typename... Options> constexpr sampler(Options...) {} };
struct bias { bias(float); };
struct level { level(float); };
struct gradient2d { gradient2d(float2, float2); };
struct gradient3d { gradient3d(float3, float3); };
struct gradientcube { gradientcube(float3, float3); };

#define ALLOWED_IF(condition) template<access B = A, enable_if_t<(condition), int> = 0>

template<typename T, access A> struct texture2d {
  uint get_width(uint lod = 0) const;
  uint get_height(uint lod = 0) const;
  ALLOWED_IF(B == access::sample) vec<T, 4> sample(sampler, float2, int2 offset = 0) const;
  ALLOWED_IF(B == access::sample) vec<T, 4> sample(sampler, float2, level, int2 offset = 0) const;
  ALLOWED_IF(B != access::write) vec<T, 4> read(uint2, uint lod = 0) const;
  ALLOWED_IF(B == access::write || B == access::read_write) void write(vec<T, 4>, uint2, uint lod = 0) const;
};

#undef ALLOWED_IF

template<typename T, access A> struct depth2d {
  uint get_width(uint lod = 0) const;
  uint get_height(uint lod = 0) const;
  T sample(sampler, float2, level, int2 offset = 0) const;
};

template<typename T, access A> struct depth2d_array;
template<typename T, access A> struct texture1d;
template<typename T, access A> struct texture1d_array;
template<typename T, access A> struct texture2d_array;
template<typename T, access A> struct texture3d;
template<typename T, access A> struct texture_buffer;
template<typename T, access A> struct texturecube;
template<typename T, access A> struct texturecube_array;

}  // namespace metal

using namespace metal;
