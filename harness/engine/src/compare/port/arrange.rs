//! From a dump as it is stored to the form of the result that it stands for.

use serde::Deserialize;
use twinsor_core::element::{Number, count};
use twinsor_protocol::{DType, Input, Tensor, contiguous_strides, element_count};

use super::slice::{self, Index};

#[derive(Clone, Default, Deserialize)]
pub struct Arrangement {
    /// Of the dump. One size may be -1.
    pub reshape: Option<Vec<i64>>,
    /// Of the dump, after that. Each axis once; those below 0 count from the end.
    pub permute: Option<Vec<i64>>,
    /// Of the result.
    pub slice: Vec<Index>,
}

impl Arrangement {
    /// The dump after `reshape` and `permute`.
    pub fn applied(&self, mut dump: Tensor) -> Result<Tensor, String> {
        let stored = dump.shape.clone();
        if let Some(sizes) = &self.reshape {
            let known: Vec<_> =
                sizes.iter().filter_map(|size| usize::try_from(*size).ok()).collect();
            let rest = element_count(&known).and_then(|known| count(&dump).checked_div(known));
            let shape: Vec<_> = sizes
                .iter()
                .map(|size| usize::try_from(*size).ok().or(rest).unwrap_or(0))
                .collect();
            if element_count(&shape) != Some(count(&dump)) {
                return Err(format!("it is {stored:?}, which does not reshape to {sizes:?}"));
            }
            dump.shape = shape;
        }
        if let Some(axes) = &self.permute {
            let Tensor { dtype, shape, data } = dump;
            if axes.len() != shape.len() {
                return Err(format!("it is {shape:?}, which {axes:?} does not permute"));
            }
            let pick = |all: &[usize]| {
                axes.iter().map(|axis| all[axis.rem_euclid(axes.len() as i64) as usize]).collect()
            };
            let (strides, shape) = (pick(&contiguous_strides(&shape)), pick(&shape));
            let view =
                Input { name: String::new(), dtype, shape, strides, offset: 0, storage: data };
            dump = view.contiguous();
        }
        Ok(dump)
    }

    /// Where the part of a result of the shape `whole` lies, if a dump that was `stored` in one
    /// shape and is `made` another can be that part.
    pub fn extents(
        &self,
        stored: &[usize],
        made: &[usize],
        whole: &[usize],
    ) -> Result<Vec<(usize, usize)>, String> {
        let part = slice::show(&self.slice);
        let extents = slice::extents(&self.slice, whole)
            .ok_or_else(|| format!("the layer's result is {whole:?}, which has no [{part}]"))?;
        let wanted: Vec<_> = extents.iter().map(|(_, length)| *length).collect();
        if merges_into(made, &wanted) {
            return Ok(extents);
        }
        let advice = match (element_count(made), element_count(&wanted)) {
            (own, other) if own == other => "; the map can `reshape` and `permute` it",
            (own, other) if own < other && part.is_empty() => "; the map can `slice` the layer's",
            _ => "",
        };
        let made = if made == stored { String::new() } else { format!(", made {made:?}") };
        let part = if part.is_empty() { part } else { format!(" [{part}]") };
        Err(format!("it is {stored:?}{made}, and the layer's{part} is {wanted:?}{advice}"))
    }
}

/// The place in a tensor of `shape` of each element of its part.
pub fn positions(extents: &[(usize, usize)], shape: &[usize]) -> Vec<usize> {
    let along = |outer: Vec<usize>, ((start, length), size): (&(usize, usize), &usize)| {
        outer.iter().flat_map(|at| (0..*length).map(move |own| at * size + start + own)).collect()
    };
    extents.iter().zip(shape).fold(vec![0], along)
}

/// Whether `wanted` is `shape` with neighbouring axes joined, axes of size 1 aside. Any other
/// change of shape could hide axes that are in the wrong order.
pub fn merges_into(shape: &[usize], wanted: &[usize]) -> bool {
    let counts = |shape: &[usize]| -> Vec<_> {
        (0..=shape.len()).map(|axes| element_count(&shape[..axes])).collect()
    };
    let (own, wanted) = (counts(shape), counts(wanted));
    own.last() == wanted.last() && wanted.iter().all(|count| own.contains(count))
}

/// npy has no bf16, and a port may well compute in f64 or index in i32. Floats are rounded; other
/// values are converted only if they all survive.
pub fn in_dtype(dump: Tensor, dtype: DType) -> Tensor {
    let mut data = Vec::new();
    (0..count(&dump)).for_each(|at| Number::at(&dump, at).encode(dtype, &mut data));
    let converted = Tensor { dtype, shape: dump.shape.clone(), data };
    let are_floats = [dump.dtype, dtype].iter().all(|own| own.format().is_some())
        && dump.dtype.is_complex() == dtype.is_complex();
    let is_faithful = dump.dtype != dtype && (are_floats || dump.values().eq(converted.values()));
    if is_faithful { converted } else { dump }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbouring_axes_merge() {
        for shape in [&[1, 5, 8][..], &[5, 8], &[5, 2, 4], &[5, 1, 8, 1]] {
            assert!(merges_into(shape, &[1, 5, 8]), "{shape:?}");
        }
        for shape in [&[40][..], &[8, 5], &[2, 5, 4], &[5, 8, 2], &[5]] {
            assert!(!merges_into(shape, &[1, 5, 8]), "{shape:?}");
        }
    }
}
