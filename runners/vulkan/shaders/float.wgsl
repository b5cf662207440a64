// f32 functions on bit patterns. Vulkan lets a driver assume that there are no NaNs, flush
// subnormals, regroup arithmetic, and give exp and log errors of tens of ULPs. So special values
// and exponents are handled as integers, and only well-scaled numbers meet float arithmetic.

const SIGN = 0x80000000u;
const INFINITY = 0x7F800000u;
const NAN = 0x7FC00000u;
const ONE = 0x3F800000u;
const FRACTION = 0x007FFFFFu;

// ln 2 in two parts. The first has 9 significant bits, so its product with an exponent is exact.
const LN2_HIGH = 0.693359375;
const LN2_LOW = -2.12194440e-4;

fn as_float(x: u32) -> f32 { return bitcast<f32>(x); }
fn as_bits(x: f32) -> u32 { return bitcast<u32>(x); }
fn magnitude(x: u32) -> u32 { return x & ~SIGN; }
fn is_nan(x: u32) -> bool { return magnitude(x) > INFINITY; }
fn is_finite(x: u32) -> bool { return magnitude(x) < INFINITY; }

// An integer that is ordered as the float is. The two zeros are equal; NaNs have no place.
fn rank_of(x: u32) -> i32 {
    return select(i32(magnitude(x)), -i32(magnitude(x)), x >= SIGN);
}

// The value unchanged, in a way that the compiler cannot see through and regroup.
fn settled(x: f32) -> f32 {
    return as_float(as_bits(x) | (p.op ^ OP));
}

struct Split {
    fraction: f32,  // in [1, 2)
    exponent: i32,
}

// The magnitude of a finite, non-zero number.
fn split(x: u32) -> Split {
    let shift = max(countLeadingZeros(magnitude(x)), 8u) - 8u;
    let normal = magnitude(x) << shift;
    return Split(as_float((normal & FRACTION) | ONE), i32(normal >> 23u) - 127 - i32(shift));
}

// `x * 2^power` for a positive normal `x`, rounded to even if the result is subnormal.
fn scale(x: f32, power: i32) -> u32 {
    let exponent = i32(as_bits(x) >> 23u) + power;
    if exponent >= 255 {
        return INFINITY;
    }
    if exponent >= 1 {
        return (u32(exponent) << 23u) | (as_bits(x) & FRACTION);
    }
    let shift = u32(min(1 - exponent, 25));
    let digits = (as_bits(x) & FRACTION) | (FRACTION + 1u);
    return (digits + (1u << (shift - 1u)) - 1u + ((digits >> shift) & 1u)) >> shift;
}

// Vulkan's division is only specified for divisors between 2^-126 and 2^126.
fn divide(x: u32, y: u32) -> u32 {
    let sign = (x ^ y) & SIGN;
    let grows = magnitude(x) == INFINITY || magnitude(y) == 0u;
    let vanishes = magnitude(x) == 0u || magnitude(y) == INFINITY;
    if is_nan(x) || is_nan(y) || (grows && vanishes) {
        return NAN;
    }
    if grows || vanishes {
        return sign | select(0u, INFINITY, grows);
    }
    let top = split(x);
    let bottom = split(y);
    return sign | scale(top.fraction / bottom.fraction, top.exponent - bottom.exponent);
}

// e^x = 2^n * e^r with |r| <= ln 2 / 2, where Taylor's series to r^7 is within 2^-27.
fn exponential(x: u32) -> u32 {
    if is_nan(x) {
        return NAN;
    }
    if magnitude(x) > as_bits(128.0) {
        return select(INFINITY, 0u, x >= SIGN);
    }
    let n = round(as_float(x) * 1.44269504);
    let r = settled(settled(as_float(x) - n * LN2_HIGH) - n * LN2_LOW);
    var series = 1.0 / 720.0 + r * (1.0 / 5040.0);
    series = 1.0 / 120.0 + r * series;
    series = 1.0 / 24.0 + r * series;
    series = 1.0 / 6.0 + r * series;
    series = 0.5 + r * series;
    return scale(1.0 + settled(r + r * r * series), i32(n));
}

// ln x = n ln 2 + ln(1 + f) with 1 + f within a factor sqrt 2 of one. With s = f / (2 + f),
// ln(1 + f) = 2 atanh s = f - s * (f - 2 s^2 / 3 - 2 s^4 / 5 - ...), where f is exact.
fn logarithm(x: u32) -> u32 {
    if magnitude(x) == 0u {
        return SIGN | INFINITY;
    }
    if x >= INFINITY {
        return select(NAN, INFINITY, x == INFINITY);
    }
    let parts = split(x);
    let high = parts.fraction > 1.41421356;
    let n = f32(parts.exponent + i32(high));
    let f = settled(select(parts.fraction, parts.fraction * 0.5, high) - 1.0);
    let s = f / (2.0 + f);
    let z = s * s;
    let series = z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0))));
    let small = settled(f - settled(s * (f - series) - n * LN2_LOW));
    return as_bits(small + n * LN2_HIGH);
}
