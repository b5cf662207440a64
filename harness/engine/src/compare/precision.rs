//! Brings two tensors to one dtype: the coarser of theirs.

use twinsor_core::element::{Number, cast, count, unravel};
use twinsor_core::outcome::Unchecked;
use twinsor_core::text::counted;
use twinsor_dumps::{Digits, Entry};
use twinsor_protocol::{DType, Format, Tensor};

/// Anything below this is a mask, which may well become minus infinity.
const MASK: f64 = -1e8;

/// A tensor whose values are all within so many steps of zero has no digits left to compare.
const FEW_STEPS: f64 = 16.0;

/// The most of a tensor's typical size that cut-off digits may stand for, as in text.
const DIGITS_SHARE: f64 = 0.1;

pub struct Common {
    /// The golden and the current one.
    pub tensors: [Tensor; 2],
    /// What the coarser dtype has lost.
    pub unchecked: Option<Unchecked>,
}

/// The error says how the current tensor differs.
pub fn common(
    name: &str,
    entries: [&Entry; 2],
    mut tensors: [Tensor; 2],
) -> Result<Common, String> {
    let [golden, current] = entries;
    let unlike = || format!("is {}, but the golden is {}", current.stored, golden.stored);
    if !golden.is_numeric() || !current.is_numeric() {
        let is_alike = golden.stored == current.stored;
        return is_alike.then_some(Common { tensors, unchecked: None }).ok_or_else(unlike);
    }
    for (own, other) in [(0, 1), (1, 0)] {
        if entries[own].stored == Entry::FP8 && tensors[other].dtype.is_fp8() {
            tensors[own].dtype = tensors[other].dtype;
        }
        if let (Some(digits), true) = (entries[own].digits, golden.shape == current.shape) {
            tensors[own] = restored(&tensors[own], digits, &tensors[other]);
        }
        if entries[own].stored == Entry::TEXT {
            tensors[own] = typed(&tensors[own], &tensors[other]).ok_or_else(unlike)?;
        }
    }
    let dtypes = tensors.each_ref().map(|tensor| tensor.dtype);
    if dtypes[0] == dtypes[1] {
        return Ok(Common { tensors, unchecked: None });
    }
    let [Some(a), Some(b)] = dtypes.map(signed_format) else { return Err(unlike()) };
    if dtypes[0].is_complex() != dtypes[1].is_complex() {
        return Err(unlike());
    }
    // f16 has more digits than bf16, but less range.
    let coarse = dtypes[usize::from(b.fraction_bits < a.fraction_bits)];
    let (wide, format) = if a.max() > b.max() { (0, b) } else { (1, a) };
    let narrow = dtypes[1 - wide];
    let unchecked = lost(name, &tensors[wide], narrow, format).map_err(|(beyond, at)| {
        let [right, found] = tensors.each_ref().map(|own| {
            if at < count(own) { Number::at(own, at).show(own.dtype) } else { "none".into() }
        });
        let (beyond, index) = (counted(beyond, "element"), unravel(at, &tensors[wide].shape));
        format!("has {beyond} beyond the range of {narrow}, first at {index:?}: current {found}, golden {right}")
    })?;
    let tensors = tensors.map(|tensor| into(into(tensor, narrow), coarse));
    Ok(Common { tensors, unchecked })
}

fn signed_format(dtype: DType) -> Option<Format> {
    dtype.format().filter(|format| *format != Format::E8M0FNU)
}

fn into(tensor: Tensor, dtype: DType) -> Tensor {
    if tensor.dtype == dtype { tensor } else { cast(&tensor, dtype) }
}

/// The elements of `tensor` that are zero in `dtype`. To round those that overflow would let a
/// port's overflow pass, so they are an error: how many, and the first.
fn lost(
    name: &str,
    tensor: &Tensor,
    dtype: DType,
    format: Format,
) -> Result<Option<Unchecked>, (usize, usize)> {
    let (step, limit) = (format.ulp(0.0), format.max() + format.ulp(format.max()) / 2.0);
    let (mut beyond, mut zeroed, mut largest) = (None, 0, 0f64);
    for at in 0..count(tensor) {
        let [re, im] = Number::at(tensor, at).parts();
        let size = re.abs().max(im.abs());
        if !size.is_finite() || re < MASK {
            continue;
        }
        if size >= limit {
            beyond.get_or_insert((0, at)).0 += 1;
        }
        zeroed += usize::from(size > 0.0 && size <= step / 2.0);
        largest = largest.max(size);
    }
    let is_most = largest < FEW_STEPS * step && zeroed > 0;
    let reasons = [(format!("too small for {dtype}"), zeroed)].into();
    let unchecked = Unchecked { output: name.into(), of: count(tensor), reasons, is_most };
    beyond.map_or(Ok((zeroed > 0).then_some(unchecked)), Err)
}

/// `printed` with the digits that it has lost, as far as they may have been those of `other`.
fn restored(printed: &Tensor, digits: Digits, other: &Tensor) -> Tensor {
    if printed.dtype.is_complex() != other.dtype.is_complex() || other.dtype.format().is_none() {
        return printed.clone();
    }
    let sample = other.values().step_by(1 + count(other) / 4096).filter(|own| *own > MASK);
    let mut sizes: Vec<_> = sample.map(f64::abs).filter(|size| size.is_normal()).collect();
    sizes.sort_by(f64::total_cmp);
    let (typical, mut data) = (sizes.get(sizes.len() / 2).copied().unwrap_or(0.0), Vec::new());
    for (own, other) in printed.values().zip(other.values()) {
        let open = digits.rounding(own).min(DIGITS_SHARE * typical.max(own.abs()));
        // One that is far off stays as it was printed, for the report.
        let is_near = (other - own).abs() <= 2.0 * open;
        let value = if is_near { other.clamp(own - open, own + open) } else { own };
        Number::Float(value).encode(printed.dtype.real(), &mut data);
    }
    Tensor { dtype: printed.dtype, shape: printed.shape.clone(), data }
}

/// Printed numbers that name no dtype count as f32, as all text does, or else as the integers that
/// they are compared with.
fn typed(printed: &Tensor, other: &Tensor) -> Option<Tensor> {
    if other.dtype.format().is_none() {
        let whole = cast(printed, other.dtype);
        return whole.values().eq(printed.values()).then_some(whole);
    }
    let fits = |value: f64| !value.is_normal() || (value as f32).is_normal();
    let is_wide =
        other.dtype.real() == DType::F64 && !printed.values().chain(other.values()).all(fits);
    let dtype = match (printed.dtype.is_complex(), is_wide) {
        (true, true) => DType::Complex128,
        (true, false) => DType::Complex64,
        (false, true) => DType::F64,
        (false, false) => DType::F32,
    };
    let overflows = |value: f64| value.is_finite() && (value as f32).is_infinite();
    Some(if printed.values().any(overflows) { printed.clone() } else { cast(printed, dtype) })
}
