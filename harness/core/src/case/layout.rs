//! How an input lies in its storage.

use twinsor_protocol::{DType, Encoding, Input, Kind, Tensor, contiguous_strides, storage_offsets};

pub const LAYOUTS: [(&str, Layout); 8] = [
    ("contiguous", Layout::Contiguous),
    ("transposed", Layout::Transposed),
    ("offset", Layout::Offset),
    ("stepped", Layout::Stepped),
    ("broadcast", Layout::Broadcast),
    ("permuted", Layout::Permuted),
    ("channels_last", Layout::ChannelsLast),
    ("padded", Layout::Padded),
];

/// Elements on each side of an `offset` view. Odd, so that the view is not aligned for vectors.
const MARGIN: usize = 3;

/// Where a layout names axes that a tensor lacks, the tensor is contiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Contiguous,
    /// The last two axes are stored swapped.
    Transposed,
    Offset,
    /// Every other element of the storage.
    Stepped,
    /// The first axis has a stride of zero.
    Broadcast,
    /// The axes are stored in reverse order.
    Permuted,
    /// The second axis is stored last.
    ChannelsLast,
    /// Cut from a tensor that is one longer along every axis.
    Padded,
}

impl Layout {
    pub fn name(self) -> &'static str {
        LAYOUTS.iter().find(|(_, layout)| *layout == self).map_or("", |(name, _)| name)
    }

    /// The shape of the elements that are stored: a broadcast axis has one.
    pub fn stored_shape(self, shape: &[usize]) -> Vec<usize> {
        let mut stored = shape.to_vec();
        if let (Self::Broadcast, Some(first)) = (self, stored.first_mut()) {
            *first = (*first).min(1);
        }
        stored
    }

    /// The elements of the storage behind a view of `shape`.
    pub fn capacity(self, shape: &[usize]) -> usize {
        let lengths = self.stored_shape(shape).into_iter();
        let whole: usize =
            lengths.map(|length| length + usize::from(self == Self::Padded)).product();
        match self {
            Self::Stepped => 2 * whole,
            Self::Offset => whole + 2 * MARGIN,
            _ => whole,
        }
    }

    /// The view of `shape` onto `elements`, which have its stored shape. The rest is poison.
    pub fn place(self, name: &str, shape: &[usize], elements: Tensor) -> Input {
        let Tensor { dtype, shape: stored, data } = elements;
        let (size, rank) = (dtype.size(), shape.len());
        let mut order: Vec<_> = (0..rank).collect();
        match self {
            Self::Transposed if rank >= 2 => order.swap(rank - 2, rank - 1),
            Self::Permuted => order.reverse(),
            Self::ChannelsLast if rank >= 3 => order[1..].rotate_left(1),
            _ => {}
        }
        let whole: Vec<_> =
            order.iter().map(|&axis| stored[axis] + usize::from(self == Self::Padded)).collect();
        let step = if self == Self::Stepped { 2 } else { 1 };
        let mut strides = vec![0; rank];
        for (axis, stride) in order.into_iter().zip(contiguous_strides(&whole)) {
            strides[axis] = stride * step;
        }
        let offset = if self == Self::Offset { MARGIN } else { 0 };
        let mut input =
            Input { name: name.into(), dtype, shape: stored, strides, offset, storage: data };
        match (self, input.strides.first_mut()) {
            (Self::Contiguous, _) | (Self::Broadcast, None) => {}
            (Self::Broadcast, Some(first)) => *first = 0,
            _ => {
                let poisoned = vec![poison(dtype); self.capacity(shape) * size];
                let elements = std::mem::replace(&mut input.storage, poisoned);
                scatter(&elements, &mut input);
            }
        }
        Input { shape: shape.to_vec(), ..input }
    }
}

/// Puts row-major `elements` into the view `to`.
pub fn scatter(elements: &[u8], to: &mut Input) {
    let (size, offsets) = (to.dtype.size(), storage_offsets(&to.shape, &to.strides, to.offset));
    for (at, element) in offsets.zip(elements.chunks_exact(size)) {
        to.storage[at * size..][..size].copy_from_slice(element);
    }
}

/// The byte that fills storage outside a view: NaN for floats, and for integers something far from
/// the small values that cases mostly hold.
pub fn poison(dtype: DType) -> u8 {
    match dtype.kind() {
        Kind::Float(format) if format.encoding == Encoding::UnsignedZero => 0x80,
        Kind::Float(_) | Kind::Complex(_) => 0xFF,
        Kind::Bool => 1,
        Kind::Signed | Kind::Unsigned => 0x5A,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn place(layout: Layout, shape: &[usize]) -> Input {
        let stored = layout.stored_shape(shape);
        let data = (0..stored.iter().product::<usize>()).map(|at| at as u8).collect();
        layout.place("x", shape, Tensor { dtype: DType::U8, shape: stored, data })
    }

    #[test]
    fn strides_are_those_of_pytorchs_views() {
        let strides = LAYOUTS.map(|(_, layout)| place(layout, &[2, 3, 4]).strides);
        let expected = [
            [12, 4, 1],
            [12, 1, 3],
            [12, 4, 1],
            [24, 8, 2],
            [0, 4, 1],
            [1, 2, 6],
            [12, 1, 3],
            [20, 5, 1],
        ];
        assert_eq!(strides, expected);
        assert_eq!(place(Layout::Offset, &[2]).storage, [90, 90, 90, 0, 1, 90, 90, 90]);
    }

    proptest! {
        #![proptest_config(crate::seeded!())]

        #[test]
        fn every_layout_shows_the_same_elements_at_every_rank(shape in prop::collection::vec(0..4usize, 0..5)) {
            for (_, layout) in LAYOUTS {
                let stored = layout.stored_shape(&shape).iter().product::<usize>();
                let expected: Vec<_> = (0..shape.iter().product()).map(|at: usize| (at % stored) as u8).collect();
                let input = place(layout, &shape);
                prop_assert_eq!(input.contiguous().data, expected);
                prop_assert_eq!(input.storage.len(), layout.capacity(&shape));
                let seen: Vec<_> = storage_offsets(&shape, &input.strides, input.offset).collect();
                let is_poison = |at: usize| input.storage[at] == poison(DType::U8);
                prop_assert!(seen.is_empty() || (0..input.storage.len()).all(|at| seen.contains(&at) != is_poison(at)));
            }
        }
    }
}
