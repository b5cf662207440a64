//! Integers that hold codes: the bits of floats, or several small numbers side by side.

use twinsor_core::element::{bytes_at, count};
use twinsor_core::golden::FIELD_COLUMNS;
use twinsor_protocol::Tensor;

/// Some bits of one element, which rounding may give more than one value.
struct Field {
    position: usize,
    shift: u32,
    mask: u64,
    /// The valid values are `first` and the next `more`, which may wrap around.
    first: u64,
    more: u64,
}

impl Field {
    fn of(row: &[u8]) -> Option<Self> {
        let (words, _) = row.as_chunks();
        let [position, shift, width, first, more] =
            <[_; FIELD_COLUMNS]>::try_from(words).ok()?.map(u64::from_le_bytes);
        let mask = u64::MAX.checked_shr(64u32.checked_sub(width.try_into().ok()?)?)?;
        let shift = shift.try_into().ok().filter(|shift| *shift < 64)?;
        Some(Self { position: position.try_into().ok()?, shift, mask, first, more })
    }

    fn is_valid_in(&self, bits: u64) -> bool {
        (bits >> self.shift).wrapping_sub(self.first) & self.mask <= self.more
    }
}

fn bits_at(tensor: &Tensor, position: usize) -> u64 {
    bytes_at(tensor, position).iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

/// `current`, with the golden's element wherever it differs from that only by valid codes.
/// `fields` has a row for each [`Field`], in the order of their positions.
pub fn align(golden: &Tensor, fields: &Tensor, current: &Tensor) -> Tensor {
    let rows = fields.data.chunks_exact(8 * FIELD_COLUMNS).filter_map(Field::of);
    let rows: Vec<_> = rows.filter(|field| field.position < count(golden)).collect();
    let (size, mut aligned) = (golden.dtype.size(), current.clone());
    for own in rows.chunk_by(|a, b| a.position == b.position) {
        let position = own[0].position;
        let bits = bits_at(current, position);
        let valid = own.iter().filter(|field| field.is_valid_in(bits));
        let excused = valid.fold(0, |all, field| all | field.mask << field.shift);
        if (bits ^ bits_at(golden, position)) & !excused == 0 {
            aligned.data[position * size..][..size].copy_from_slice(bytes_at(golden, position));
        }
    }
    aligned
}

#[cfg(test)]
mod tests {
    use twinsor_protocol::DType;

    use super::*;

    #[test]
    fn a_tie_in_one_code_excuses_neither_a_third_value_nor_the_code_beside_it() {
        // The high four bits may be 15 or 0, which are -1 and 0 in two's complement.
        let data = [0i64, 4, 4, 15, 1].iter().flat_map(|word| word.to_le_bytes()).collect();
        let fields = Tensor { dtype: DType::I64, shape: vec![1, FIELD_COLUMNS], data };
        let byte = |bits| Tensor { dtype: DType::U8, shape: vec![1], data: vec![bits] };
        let passes = |bits| align(&byte(0xF3), &fields, &byte(bits)) == byte(0xF3);
        assert_eq!(
            [0xF3, 0x03, 0x13, 0xE3, 0x04, 0xF2].map(passes),
            [true, true, false, false, false, false]
        );
    }
}
