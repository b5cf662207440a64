//! The elements of one printed array.

use twinsor_core::element::Number;
use twinsor_core::text::clipped;
use twinsor_protocol::{DType, Tensor};

use super::Digits;
use crate::{Entry, Source};

#[derive(Default)]
pub struct Elements {
    /// As `dtype` has them.
    data: Vec<u8>,
    /// The narrowest of bool, i64, f64 and complex128 that holds all so far.
    dtype: Option<DType>,
    digits: Digits,
    /// Whether the last was real, so that an imaginary part may follow after a space.
    is_open: bool,
}

const WIDTHS: [DType; 4] = [DType::Bool, DType::I64, DType::F64, DType::Complex128];

/// A number or a truth value, and the narrowest dtype that holds it.
pub fn element(word: &str) -> Option<(DType, Number)> {
    if let Ok(value) = word.parse::<i64>() {
        return Some((DType::I64, Number::Int(value.into())));
    }
    if let Ok(value) = word.parse() {
        return Some((DType::F64, Number::Float(value)));
    }
    match word {
        "True" | "true" => Some((DType::Bool, Number::Int(1))),
        "False" | "false" => Some((DType::Bool, Number::Int(0))),
        _ if word.contains('−') => element(&word.replace('−', "-")),
        _ if word.len() > 1 && word.trim_end_matches(')').ends_with('j') => {
            Some((DType::Complex128, Number::parse_complex(word)?))
        }
        _ => None,
    }
}

impl Elements {
    pub fn count(&self) -> usize {
        self.dtype.map_or(0, |dtype| self.data.len() / dtype.size())
    }

    pub fn push(&mut self, word: &str) -> Result<(), String> {
        let (own, mut number) = element(word).ok_or_else(|| match word {
            "..." | "…" => {
                "elements are left out with `...`; print all of them, or use np.save".into()
            }
            _ => format!("`{}` is no number", clipped(word, 40)),
        })?;
        let width = |dtype: &DType| WIDTHS.iter().position(|wide| wide == dtype);
        let dtype = self.dtype.into_iter().chain([own]).max_by_key(width).unwrap_or(own);
        if self.dtype != Some(dtype) {
            (self.data, self.dtype) = (self.take(dtype), Some(dtype));
        }
        // NumPy pads complex numbers in the middle.
        let imaginary = word.trim_end_matches([')', 'j']);
        let is_rest = own.is_complex() && imaginary.parse::<f64>().is_ok();
        if is_rest && self.is_open && word.starts_with(['+', '-']) {
            let real = self.data.split_off(self.data.len() - dtype.size());
            number = Number::Complex(dtype.decode(&real), number.parts()[1]);
        }
        number.encode(dtype, &mut self.data);
        self.is_open = !own.is_complex();
        let mut signs = imaginary.rmatch_indices(['+', '-']).map(|(at, _)| at);
        let middle = signs.find(|at| own.is_complex() && !imaginary[..*at].ends_with(['e', 'E']));
        let (first, second) = imaginary.split_at(middle.unwrap_or(0));
        [first, second].iter().for_each(|part| self.digits.see(part));
        Ok(())
    }

    fn take(&mut self, dtype: DType) -> Vec<u8> {
        let (count, data) = (self.count(), std::mem::take(&mut self.data));
        let old = Tensor { dtype: self.dtype.unwrap_or(dtype), shape: vec![count], data };
        if old.dtype == dtype {
            return old.data;
        }
        let mut data = Vec::new();
        (0..count).for_each(|at| Number::at(&old, at).encode(dtype, &mut data));
        data
    }

    /// `named` is the dtype that was printed with it.
    pub fn entry(mut self, source: &Source, shape: Vec<usize>, named: Option<DType>) -> Entry {
        let own = self.dtype.unwrap_or(DType::F64);
        let named = named
            .filter(|named| named.format().is_some() && named.is_complex() == own.is_complex());
        let dtype = named.unwrap_or(own);
        let mut entry = Entry::of_tensor(source, Tensor { dtype, shape, data: self.take(dtype) });
        entry.digits = self.digits.are_rounded().then_some(self.digits);
        if named.is_some() { entry } else { entry.stored_as(Entry::TEXT) }
    }
}
