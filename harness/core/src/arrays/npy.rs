//! NumPy's `.npy`, in either order of axes and of bytes.

use std::io::Read;

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr};
use twinsor_protocol::{DType, Input, contiguous_strides, element_count};

use super::{Array, Located, Stored};

/// NumPy's own limit on a header, in bytes.
const MAX_HEADER: usize = 10_000;

/// Brackets that a header of a plain array opens, with room to spare. The parser's time doubles
/// with each one that is nested.
const MAX_BRACKETS: usize = 8;

/// How ml_dtypes saves `float8_e5m2`. Its other dtypes are saved as bare bytes.
const E5M2: &[u8] = b"f1'";

/// What the start of a file says about the rest.
struct Header {
    stored: Stored,
    shape: Vec<usize>,
    is_fortran: bool,
    /// The size of an element, and of the parts whose bytes must be reversed.
    size: usize,
    swapped: Option<usize>,
    start: usize,
}

impl Header {
    fn read(bytes: &[u8], file_bytes: usize) -> Result<Self, String> {
        let (start, length) =
            match *bytes.strip_prefix(b"\x93NUMPY").ok_or("it is not an npy file")? {
                [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]) as usize),
                [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
                _ => return Err("it is cut short, or of an unknown npy version".into()),
            };
        if length > MAX_HEADER {
            return Err(format!("its header claims to be {length} bytes long"));
        }
        let text = bytes.get(start..start + length).ok_or("it is cut short inside its header")?;
        let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
        if has(b"|O'") || has(b"|O8'") {
            return Err("it holds pickled Python objects, which are never loaded".into());
        }
        if text.iter().filter(|c| b"([{".contains(c)).count() > MAX_BRACKETS || has(b"'descr': [") {
            return Err("it holds records; save each field as an array of its own".into());
        }
        let too_large = || "its header claims more elements than any file holds".to_string();
        // The parser multiplies the sizes without a check.
        let sizes =
            text.rsplit(|c| *c == b'(').next().unwrap_or_default().split(|c| !c.is_ascii_digit());
        let sizes = sizes.filter_map(|digits| str::from_utf8(digits).ok()?.parse::<f64>().ok());
        if sizes.map(|size| size.max(1.0)).product::<f64>() > 1e18 {
            return Err(too_large());
        }
        let header = NpyHeader::from_reader(&modern(&bytes[..start + length], start)[..]).map_err(
            |error| {
                format!("its header is damaged: {}", crate::text::clipped(&error.to_string(), 80))
            },
        )?;
        let npyz::DType::Plain(ty) = header.dtype() else {
            return Err("it holds records; save each field as an array of its own".into());
        };
        let size = ty.num_bytes().filter(|size| *size > 0).ok_or("its elements have no size")?;
        let stored = if has(E5M2) { Stored::Plain(DType::F8E5M2) } else { stored(&ty, size) };
        let part = match ty.type_char() {
            TypeChar::Complex => size / 2,
            TypeChar::UnicodeStr => 4,
            _ => size,
        };
        let shape: Vec<_> = header.shape().iter().map(|&len| len as usize).collect();
        let data = element_count(&shape).and_then(|count| count.checked_mul(size));
        let (claimed, held) =
            (data.ok_or_else(too_large)?, file_bytes.saturating_sub(start + length));
        if claimed != held {
            return Err(format!("its header claims {claimed} bytes of data, but it holds {held}"));
        }
        Ok(Self {
            swapped: (ty.endianness() == Endianness::Big).then_some(part),
            is_fortran: header.order() == Order::Fortran,
            start: start + length,
            stored,
            shape,
            size,
        })
    }
}

/// The header without what the parser does not know: Python 2's `2L` and `u'<f4'`, and [`E5M2`].
fn modern(header: &[u8], start: usize) -> Vec<u8> {
    let mut text = header.to_vec();
    for at in start + 1..text.len() {
        match &mut text[at - 1..] {
            [b'0'..=b'9', mark @ b'L', ..] | [b' ' | b'{', mark @ b'u', b'\'', ..] => *mark = b' ',
            [_, kind @ b'f', b'1', b'\'', ..] => *kind = b'u',
            _ => {}
        }
    }
    text
}

fn stored(ty: &TypeStr, size: usize) -> Stored {
    let name = ty.to_string();
    // bf16 is the one dtype of two bytes that is saved without a name.
    let dtype = DType::from_numpy(&name).or((&name[1..] == "V2").then_some(DType::BF16));
    dtype.map_or(Stored::Opaque { name: name[1..].into(), size }, Stored::Plain)
}

/// The array of a file of `length` bytes, unless its elements must be put in order first.
pub fn locate(file: impl Read, length: usize) -> Result<Option<Located>, String> {
    let mut bytes = Vec::new();
    file.take(2 * MAX_HEADER as u64).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    let Header { stored, shape, is_fortran, swapped, start, .. } = Header::read(&bytes, length)?;
    Ok((!is_fortran && swapped.is_none()).then(|| Located::new(stored, shape, start..length)))
}

pub fn read(mut bytes: Vec<u8>) -> Result<Array, String> {
    let Header { stored, shape, is_fortran, size, swapped, start } =
        Header::read(&bytes, bytes.len())?;
    bytes.drain(..start);
    if let Some(part) = swapped {
        bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
    }
    if is_fortran && shape.len() > 1 {
        // As bytes, with one more axis inside each element.
        let reversed: Vec<_> = shape.iter().rev().copied().collect();
        let strides = contiguous_strides(&reversed).into_iter().rev().map(|stride| stride * size);
        let (strides, shape) = (strides.chain([1]).collect(), [&shape[..], &[size]].concat());
        let view = Input {
            name: String::new(),
            dtype: DType::U8,
            shape,
            strides,
            offset: 0,
            storage: bytes,
        };
        bytes = view.contiguous().data;
    }
    Ok(Located::new(stored, shape, 0..bytes.len()).with(bytes))
}
