//! An input of a case: its form, and where its elements come from.

use std::sync::Arc;

use twinsor_protocol::{DType, Input, Tensor};

use super::{Fill, Layout, Random, poison};
use crate::arrays::OnDisk;
use crate::element::Number;

#[derive(Clone, Debug)]
pub struct InputSpec {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Data {
    /// Row-major, in the layout's stored shape.
    Given(Bytes),
    /// The same, in a large file.
    OnDisk(Unread),
    Filled {
        fill: Fill,
        abs: bool,
        last: Option<Number>,
    },
}

#[derive(Clone)]
pub struct Bytes(pub Arc<[u8]>);

/// A digest, since a case's stamp is made from this text, and weights would make it very long.
impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", blake3::hash(&self.0))
    }
}

#[derive(Clone)]
pub struct Unread(pub OnDisk);

impl std::fmt::Debug for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0.read().map(|tensor| blake3::hash(&tensor.data)))
    }
}

impl InputSpec {
    /// A contiguous input with these elements.
    pub fn given(name: &str, Tensor { dtype, shape, data }: Tensor) -> Self {
        let data = Data::Given(Bytes(data.into()));
        Self { name: name.into(), dtype, shape, layout: Layout::Contiguous, data }
    }

    /// If its file was cut short after the case was loaded, it is all poison.
    pub fn materialize(&self, random: Random) -> Input {
        self.read(random).unwrap_or_else(|_| {
            let (dtype, shape) = (self.dtype, self.shape.clone());
            let data = vec![poison(dtype); shape.iter().product::<usize>() * dtype.size()];
            self.layout.place(&self.name, &self.shape, Tensor { dtype, shape, data })
        })
    }

    pub fn read(&self, mut random: Random) -> std::io::Result<Input> {
        let (dtype, shape) = (self.dtype, self.layout.stored_shape(&self.shape));
        let data = match &self.data {
            Data::Given(Bytes(bytes)) => bytes.to_vec(),
            Data::OnDisk(Unread(place)) => place.read()?.data,
            Data::Filled { fill, abs, last } => {
                let count = shape.iter().product();
                let mut data = Vec::with_capacity(count * dtype.size());
                fill.generate(dtype, count, &mut random, &mut |value| match value {
                    Number::Int(value) if *abs => {
                        let most = dtype.integer_range().map_or(i128::MAX, |(_, most)| most);
                        Number::Int(value.saturating_abs().min(most)).encode(dtype, &mut data)
                    }
                    Number::Float(value) if *abs => {
                        Number::Float(value.abs()).encode(dtype, &mut data)
                    }
                    Number::Complex(re, im) if *abs => {
                        Number::Complex(re.abs(), im.abs()).encode(dtype, &mut data)
                    }
                    value => value.encode(dtype, &mut data),
                });
                if let Some(last) = last.filter(|_| count > 0) {
                    data.truncate(data.len() - dtype.size());
                    last.encode(dtype, &mut data);
                }
                data
            }
        };
        Ok(self.layout.place(&self.name, &self.shape, Tensor { dtype, shape, data }))
    }
}
