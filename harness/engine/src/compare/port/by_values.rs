//! Pairs dumps with a golden's layers. Without PyTorch the model cannot go on from a wrong dump, so
//! this is the plain part of what `twinsor_port.pairing` does: the nearest output, if it is near.

use indexmap::IndexMap;
use twinsor_core::diagnostic::Result;
use twinsor_core::element::{Number, count};
use twinsor_core::golden::Golden;
use twinsor_protocol::Tensor;

use super::arrange::{Arrangement, merges_into, positions};
use super::dumps::{Place, PortDump};
use super::slice::{self, Index};

const SAMPLE: usize = 509;
/// Tensors that have nothing in common are 1 apart.
const ALIKE: f64 = 0.6;
const MOST_AXES: usize = 4;

/// One for each dump.
pub fn places(dumps: &[PortDump], golden: &Golden) -> Result<Vec<Option<Place>>> {
    let mut layers = IndexMap::<&String, &String>::new();
    for (layer, names) in &golden.record.layers {
        // Inner modules come first. A block goes before its last module, and a list of blocks after.
        let is_block = layer.rsplit('.').next().is_some_and(|own| own.parse::<u64>().is_ok());
        for name in names {
            let known = layers.entry(name).or_insert(layer);
            *known = if is_block { layer } else { known };
        }
    }
    let mut found = Vec::new();
    for dump in dumps {
        let forms = forms(dump.load()?);
        let mut nearest = (ALIKE, None);
        for (name, layer) in &layers {
            let Some(wanted) = golden.tensors.get(*name) else { continue };
            for (slice, part, places) in parts(wanted, count(&forms[0].1)) {
                for (at, (arrangement, values)) in forms.iter().enumerate() {
                    let fits = merges_into(&values.shape, &part);
                    let distance =
                        if fits || at == 0 { distance(values, wanted, &places) } else { 1.0 };
                    if distance < nearest.0 {
                        let shape = || part.iter().map(|size| *size as i64).collect();
                        let reshape = arrangement.reshape.clone().or_else(|| (!fits).then(shape));
                        let arrangement =
                            Arrangement { reshape, slice: slice.clone(), ..arrangement.clone() };
                        let (layer, result) = ((*layer).clone(), (*name).clone());
                        nearest =
                            (distance, Some(Place { layer, result, is_output: true, arrangement }));
                    }
                }
            }
        }
        found.push(nearest);
    }
    // A step that the model does not hand on is like some output, but less so than that one's dump.
    let is_beaten = |distance: f64, place: &Place| {
        let rivals = found
            .iter()
            .filter(|(_, own)| own.as_ref().is_some_and(|own| own.result == place.result));
        rivals.into_iter().any(|(own, _)| 2.0 * own + 1e-3 < distance)
    };
    Ok(found
        .iter()
        .map(|(distance, place)| place.clone().filter(|own| !is_beaten(*distance, own)))
        .collect())
}

/// The dump as it is, and then with its axes in every other order.
fn forms(dump: Tensor) -> Vec<(Arrangement, Tensor)> {
    let sizes: Vec<_> =
        dump.shape.iter().filter(|size| **size != 1).map(|size| *size as i64).collect();
    let rank = if sizes.len() > MOST_AXES { 0 } else { sizes.len() as i64 };
    let longer = |orders: Vec<Vec<i64>>, _| {
        let with = |order: &Vec<i64>| {
            let free = (0..rank).filter(|axis| !order.contains(axis));
            free.map(|axis| [&order[..], &[axis]].concat()).collect::<Vec<_>>()
        };
        orders.iter().flat_map(with).collect()
    };
    let permuted = |order| {
        let own =
            Arrangement { reshape: Some(sizes.clone()), permute: Some(order), slice: Vec::new() };
        Some((own.clone(), own.applied(dump.clone()).ok()?))
    };
    let others: Vec<_> =
        (0..rank).fold(vec![Vec::new()], longer).into_iter().skip(1).filter_map(permuted).collect();
    [(Arrangement::default(), dump)].into_iter().chain(others).collect()
}

/// The whole and the last place along each axis, if they have `size` elements: each as a slice, a
/// shape and its positions, of which the whole needs none.
fn parts(wanted: &Tensor, size: usize) -> Vec<(Vec<Index>, Vec<usize>, Vec<usize>)> {
    let shape = &wanted.shape;
    if count(wanted) == size {
        return vec![(Vec::new(), shape.clone(), Vec::new())];
    }
    let last = |axis: usize| {
        let slice = [vec![Index::Range(None, None); axis], vec![Index::Place(-1)]].concat();
        let extents = slice::extents(&slice, shape)?;
        Some((slice, extents.iter().map(|own| own.1).collect(), positions(&extents, shape)))
    };
    (0..shape.len()).filter(|axis| count(wanted) == size * shape[*axis]).filter_map(last).collect()
}

/// Roots keep the few huge activations of an LLM from deciding alone.
fn distance(values: &Tensor, wanted: &Tensor, places: &[usize]) -> f64 {
    let root = |tensor, at| {
        let value = Number::at(tensor, at).to_f64().clamp(-1e4, 1e4);
        value.abs().sqrt().copysign(value)
    };
    let (size, mut sums) = (count(values), [0.0; 3]);
    let samples = size.min(SAMPLE);
    for at in (0..samples).map(|at| if size > SAMPLE { at * 2_654_435_761 % size } else { at }) {
        let (a, b) = (root(values, at), root(wanted, places.get(at).copied().unwrap_or(at)));
        sums = [sums[0] + (a - b).powi(2), sums[1] + a * a + b * b, sums[2] + a + b];
    }
    (sums[0] / (sums[1] - sums[2].powi(2) / (2 * samples) as f64)).sqrt()
}
