//! Arrays that are compared as they are read, on all cores and in little memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use twinsor_core::diagnostic::Diagnostic;
use twinsor_core::outcome::Outcome;
use twinsor_dumps::Entry;
use twinsor_judge::{BlockComparison, Scaled};
use twinsor_protocol::{DType, Tensor};

use super::{AdapterSettings, Compared};
use crate::parallel::{default_jobs, in_order};

/// Up to this size a file is read whole, which the hints and the report's pictures need.
const SMALL_BYTES: usize = 16 << 20;

/// Two of these fit a core's cache.
const BLOCK_BYTES: usize = 128 << 10;

/// A file that holds one row-major array, from `start` on.
struct Source<'a> {
    path: &'a Path,
    file: File,
    start: usize,
    dtype: DType,
    shape: Vec<usize>,
}

impl<'a> Source<'a> {
    fn open(entry: &'a Entry) -> Option<Self> {
        let start = entry.place().filter(|bytes| bytes.len() > SMALL_BYTES)?.start;
        let (path, dtype, shape) = (entry.file(), entry.dtype, entry.shape.clone());
        Some(Self { path, file: File::open(path).ok()?, start, dtype, shape })
    }

    fn read(&self, elements: Range<usize>, to: &mut Tensor) -> Result<(), String> {
        to.data.resize(elements.len() * self.dtype.size(), 0);
        let offset = self.start + elements.start * self.dtype.size();
        let read = self.file.read_exact_at(&mut to.data, offset as u64);
        read.map_err(|cause| Diagnostic::io("read", self.path, cause).message)
    }
}

/// `None` unless both arrays are large, and of one plain dtype and shape.
pub(super) fn compare(
    name: &str,
    [wanted, found]: [&Entry; 2],
    settings: &AdapterSettings,
) -> Option<Compared> {
    let (golden, current) = (Source::open(wanted)?, Source::open(found)?);
    let is_known = wanted.stored == wanted.dtype.name() || settings.adapter == "bytes";
    let is_alike = golden.shape == current.shape
        && is_known
        && (wanted.dtype, &wanted.stored) == (found.dtype, &found.stored);
    is_alike.then(|| stream(name, &golden, &current, settings))
}

fn stream(name: &str, golden: &Source, current: &Source, settings: &AdapterSettings) -> Compared {
    let (dtype, shape) = (golden.dtype, &golden.shape);
    let empty = || Tensor { dtype, shape: vec![], data: vec![] };
    let (tolerance, is_scaled) = settings.without_budget(Some(dtype));
    let sample = |elements| {
        let mut part = empty();
        golden.read(elements, &mut part).map(|()| part)
    };
    let scaled = is_scaled.then(|| Scaled::new(&tolerance, (dtype, shape), sample)).transpose()?;
    let length = scaled.as_ref().map_or(BLOCK_BYTES / dtype.size(), Scaled::block);
    let (count, jobs) = (shape.iter().product::<usize>(), default_jobs());
    let parts: Vec<_> = ranges(0..count, count.div_ceil(jobs).next_multiple_of(length)).collect();
    let new = || BlockComparison::new(&tolerance, scaled.as_ref());
    let scan = |_: &mut (), part: &Range<usize>| {
        let (mut comparison, mut right, mut found) = (new(), empty(), empty());
        for block in ranges(part.clone(), length) {
            golden.read(block.clone(), &mut right)?;
            current.read(block.clone(), &mut found)?;
            comparison.add(block.start, &right, &found);
        }
        Ok::<_, String>(comparison)
    };
    let mut comparisons = Vec::new();
    in_order(vec![(); jobs], &parts, scan, |comparison| comparisons.push(comparison))?;
    let comparison = comparisons.into_iter().fold(new(), BlockComparison::join);
    let mut outcome = Outcome::default();
    outcome.judged_by(&tolerance);
    outcome.unchecked.extend(comparison.unchecked(name, shape));
    outcome.add(comparison.finish(name, &format!("{dtype}{shape:?}"), shape));
    Ok(outcome.into())
}

fn ranges(all: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(length).map(move |start| start..all.end.min(start + length))
}
