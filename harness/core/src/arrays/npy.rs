//! NumPy's `.npy`, in either order of axes and of bytes.

use std::io::Read;

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr};
use twinsor_protocol::{DType, Input, contiguous_strides, element_count};

use super::{Array, Stored};

/// NumPy's own limit on a header, in bytes.
const MAX_HEADER: usize = 10_000;

/// Brackets that a header of a plain array opens, with room to spare. The parser's time doubles
/// with each one that is nested.
const MAX_BRACKETS: usize = 8;

/// What the start of a file says about the rest.
struct Header {
    stored: Stored,
    shape: Vec<usize>,
    is_fortran: bool,
    /// The size of an element, and of the parts whose bytes must be reversed.
    size: usize,
    swapped: Option<usize>,
    start: usize,
    /// The length of the whole file.
    file_bytes: usize,
}

impl Header {
    fn read(bytes: &[u8]) -> Result<Self, String> {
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
        let header = NpyHeader::from_reader(&bytes[..start + length]).map_err(|error| {
            format!("its header is damaged: {}", crate::text::clipped(&error.to_string(), 80))
        })?;
        let npyz::DType::Plain(ty) = header.dtype() else {
            return Err("it holds records; save each field as an array of its own".into());
        };
        let size = ty.num_bytes().filter(|size| *size > 0).ok_or("its elements have no size")?;
        let stored = stored(&ty, size);
        let part = match ty.type_char() {
            TypeChar::Complex => size / 2,
            TypeChar::UnicodeStr => 4,
            _ => size,
        };
        let shape: Vec<_> = header.shape().iter().map(|&len| len as usize).collect();
        let data = element_count(&shape).and_then(|count| count.checked_mul(size));
        Ok(Self {
            file_bytes: data
                .and_then(|data| data.checked_add(start + length))
                .ok_or_else(too_large)?,
            swapped: (ty.endianness() == Endianness::Big).then_some(part),
            is_fortran: header.order() == Order::Fortran,
            start: start + length,
            stored,
            shape,
            size,
        })
    }
}

fn stored(ty: &TypeStr, size: usize) -> Stored {
    let name = ty.to_string();
    DType::from_numpy(&name).map_or(Stored::Opaque { name: name[1..].into(), size }, Stored::Plain)
}

/// Where the elements of a file of `length` bytes start, their dtype and their shape, if they can
/// be used as they lie.
pub fn plain(file: impl Read, length: u64) -> Option<(usize, DType, Vec<usize>)> {
    let mut bytes = Vec::new();
    file.take(2 * MAX_HEADER as u64).read_to_end(&mut bytes).ok()?;
    let Header { stored, shape, is_fortran, swapped, start, file_bytes, .. } =
        Header::read(&bytes).ok()?;
    let Stored::Plain(dtype) = stored else { return None };
    let is_plain = !is_fortran && swapped.is_none() && file_bytes as u64 == length;
    is_plain.then_some((start, dtype, shape))
}

pub fn read(mut bytes: Vec<u8>) -> Result<Array, String> {
    let Header { stored, shape, is_fortran, size, swapped, start, file_bytes } =
        Header::read(&bytes)?;
    if bytes.len() != file_bytes {
        let (claimed, held) = (file_bytes - start, bytes.len() - start);
        return Err(format!("its header claims {claimed} bytes of data, but it holds {held}"));
    }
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
    Ok(Array::new(stored, shape, bytes))
}
