//! Sliding windows, which convolutions and pooling share.
//!
//! Each spatial axis is unfolded by a table of the positions that each tap of each window reads.

use twinsor_protocol::element_count;

use crate::error::{ensure, refuse};
use crate::layout::resolve_shape;
use crate::{Result, Scalar, Tensor};

/// How a kernel slides. Each list has an entry for every spatial axis, one for all, or none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// By default 1 for a convolution, and the kernel's size for pooling.
    pub stride: Vec<i64>,
    pub padding: Vec<i64>,
    pub dilation: Vec<i64>,
    /// For a convolution: pad so that the output is as long as the input, in place of `padding`.
    pub same: bool,
    /// For pooling: keep a last window that sticks out.
    pub ceil_mode: bool,
}

/// The windows along one axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    /// The padding before the first element, and after the last.
    pub padding: [i64; 2],
}

/// One value for each of `axes` axes, none below `least`. They fit in 31 bits, so that no sum or
/// product of two overflows.
pub(super) fn per_axis(
    op: &'static str,
    (name, values): (&str, &[i64]),
    axes: usize,
    least: i64,
) -> Result<Vec<i64>> {
    let sound = values.iter().all(|value| (least..=i32::MAX.into()).contains(value));
    match values {
        [] => Ok(vec![least; axes]),
        &[value] if sound => Ok(vec![value; axes]),
        _ if sound && values.len() == axes => Ok(values.to_vec()),
        _ => refuse!(op, "the {name} {values:?} is not {axes} numbers from {least} up"),
    }
}

impl Window {
    pub(super) fn slides(
        &self,
        op: &'static str,
        kernel: &[i64],
        axes: usize,
    ) -> Result<Vec<Slide>> {
        ensure!(!kernel.is_empty(), op, "needs a kernel size");
        let kernel = per_axis(op, ("kernel size", kernel), axes, 1)?;
        let stride = per_axis(op, ("stride", &self.stride), axes, 1)?;
        let padding = per_axis(op, ("padding", &self.padding), axes, 0)?;
        let dilation = per_axis(op, ("dilation", &self.dilation), axes, 1)?;
        let unstrided = stride.iter().all(|&stride| stride == 1);
        ensure!(unstrided || !self.same, op, "`same` padding cannot have the stride {stride:?}");
        let slide = |axis: usize| {
            let (kernel, dilation) = (kernel[axis], dilation[axis]);
            let lost = dilation * (kernel - 1);
            let padding = if self.same { [lost / 2, lost - lost / 2] } else { [padding[axis]; 2] };
            Slide { kernel, stride: stride[axis], dilation, padding }
        };
        Ok((0..axes).map(slide).collect())
    }
}

impl Slide {
    /// From the first tap to the last, both included.
    pub fn reach(&self) -> i64 {
        self.dilation * (self.kernel - 1) + 1
    }

    /// How many windows an axis of `length` has, if it has any.
    pub fn count(&self, length: usize, ceil_mode: bool) -> Option<usize> {
        let ([before, after], length) = (self.padding, length as i64);
        let slack =
            length + before + after - self.reach() + if ceil_mode { self.stride - 1 } else { 0 };
        let last = slack.div_euclid(self.stride);
        // A window that would start in the padding at the end is left out.
        let last = last - i64::from(ceil_mode && last * self.stride >= length + before);
        usize::try_from(last).ok().map(|last| last + 1)
    }

    /// The position that a tap of a window reads, which is out of range in the padding.
    pub fn position(&self, window: usize, tap: usize) -> i64 {
        window as i64 * self.stride + tap as i64 * self.dilation - self.padding[0]
    }
}

/// The slides of `im2col` and `col2im` over `plane`, and the `[windows, taps]` of each.
fn blocks(
    op: &'static str,
    plane: &[usize],
    kernel: &[i64],
    window: &Window,
) -> Result<(Vec<Slide>, Vec<[usize; 2]>)> {
    let slides = window.slides(op, kernel, plane.len())?;
    let size =
        |(slide, &n): (&Slide, &usize)| Some([slide.count(n, false)?, slide.kernel as usize]);
    let Some(sizes) = slides.iter().zip(plane).map(size).collect() else {
        refuse!(op, "the kernel {kernel:?} is larger than {plane:?} with its padding");
    };
    Ok((slides, sizes))
}

impl Tensor {
    /// Each window of `[channels, height, width]`, or of a batch of those, as one column.
    pub fn im2col(&self, kernel: &[i64], window: &Window) -> Result<Tensor> {
        const OP: &str = "im2col";
        let (lead, image) = self.shape().split_at(self.rank().saturating_sub(3));
        let fits = lead.len() <= 1 && image.len() == 3 && !image.contains(&0);
        ensure!(fits, OP, "{self:?} is not an image with channels, or a batch of those");
        let (slides, sizes) = blocks(OP, &image[1..], kernel, window)?;
        let position = |axis: usize, window, tap| slides[axis].position(window, tap);
        self.unfold(OP, &sizes, 0.into(), position)?.flatten(-2, -1)?.flatten(-4, -2)
    }

    /// The transpose of [`Self::im2col`]: adds the columns into images of `sizes`.
    pub fn col2im(&self, sizes: &[i64], kernel: &[i64], window: &Window) -> Result<Tensor> {
        const OP: &str = "col2im";
        let plane = resolve_shape(OP, sizes)?;
        let (slides, sizes) = blocks(OP, &plane, kernel, window)?;
        let [windows, taps] = [0, 1].map(|at| Vec::from_iter(sizes.iter().map(|size| size[at])));
        let [count, area] = [&windows, &taps].map(|own| element_count(own).unwrap_or(usize::MAX));
        let (lead, channels) = match self.shape() {
            [lead @ .., rows @ (1..), columns] if rows % area == 0 && *columns == count => {
                (lead, rows / area)
            }
            _ => refuse!(OP, "{self:?} is not {count} columns of windows of {area} elements"),
        };
        ensure!(lead.len() <= 1, OP, "{self:?} has more than one batch axis");
        let x = self.wide()?.reshape_to(&[lead, &[channels], &taps, &windows].concat())?;
        x.refold(OP, &slides, &plane)?.to(self.dtype())
    }

    /// Turns the last axes, one for each `[windows, taps]` of `sizes`, into all their taps and then
    /// all their windows. `position` has the spatial axis, the window and the tap.
    pub(super) fn unfold(
        &self,
        op: &'static str,
        sizes: &[[usize; 2]],
        fill: Scalar,
        position: impl Fn(usize, usize, usize) -> i64,
    ) -> Result<Tensor> {
        let (lead, mut x) = (self.rank() - sizes.len(), self.clone());
        for (axis, &[windows, taps]) in sizes.iter().enumerate() {
            let from = |at: usize| position(axis, at % windows, at / windows);
            x = x.rearranged(op, lead + axis, windows.saturating_mul(taps), fill, from)?;
        }
        let split = sizes.iter().flat_map(|&[windows, taps]| [taps, windows]);
        let x =
            x.reshape_to(&self.shape()[..lead].iter().copied().chain(split).collect::<Vec<_>>())?;
        let every_other = |first: usize| (lead + first..x.rank()).step_by(2);
        Ok(x.permute_axes(
            &(0..lead).chain(every_other(0)).chain(every_other(1)).collect::<Vec<_>>(),
        ))
    }

    /// The transpose of [`Self::unfold`]: adds the taps of all windows into axes of `lengths`.
    pub(super) fn refold(
        &self,
        op: &'static str,
        slides: &[Slide],
        lengths: &[usize],
    ) -> Result<Tensor> {
        let (axes, lead) = (slides.len(), self.rank() - 2 * slides.len());
        let (taps, windows) = self.shape()[lead..].split_at(axes);
        let paired = (lead..lead + axes).flat_map(|axis| [axis, axis + axes]);
        let merged = taps.iter().zip(windows).map(|(taps, windows)| taps * windows);
        let shape: Vec<_> = self.shape()[..lead].iter().copied().chain(merged).collect();
        let mut x =
            self.permute_axes(&(0..lead).chain(paired).collect::<Vec<_>>()).reshape_to(&shape)?;
        for (axis, (slide, &count)) in slides.iter().zip(windows).enumerate() {
            let to = |at: usize| slide.position(at % count, at / count);
            let table = Tensor::table(x.device(), shape[lead + axis], to)?;
            x = x.spread(
                op,
                lead + axis,
                &table.laid_along(lead + axis, x.shape()),
                lengths[axis],
            )?;
        }
        Ok(x)
    }
}
