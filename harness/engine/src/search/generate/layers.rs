//! The arguments of products, convolutions, pooling, norms, attention and losses. Their options are
//! drawn together, since many work alone and fail in company.

use twinsor_core::aten::Kind;
use twinsor_core::case::Fill;
use twinsor_protocol::{Arg, DType};

use super::call::{Call, bounded, int, ints};

/// Multiplications in one call, which a simulated GPU does in about a second.
const MAX_WORK: usize = 4_000_000;

const POSITIVE: Fill = Fill::Uniform { low: 0.1, high: 2.0 };
const SHARES: Fill = Fill::Uniform { low: 0.0, high: 1.0 };

impl Call<'_> {
    pub fn layers(&mut self, op: &str) -> Option<()> {
        let (shape, rank) = (self.x.shape.clone(), self.rank());
        // The number of spatial axes, for the ops that have it in their names.
        let axes = (1..=3).find(|axes| op.contains(&format!("{axes}d"))).unwrap_or(0);
        match op {
            "matmul" | "mm" | "bmm" | "mv" | "dot" | "addmm" | "baddbmm" | "linear" => {
                self.product(op)
            }
            _ if op.ends_with("backward") || rank < axes => Some(()),
            _ if op.starts_with("conv") && axes > 0 => {
                self.convolution(axes, op.contains("transpose"))
            }
            _ if op.starts_with("adaptive") || op.starts_with("upsample") => self.resize(axes),
            _ if op.contains("_pool") => self.pool(axes),
            "layer_norm" | "rms_norm" => {
                let count = if self.dice.percent(60) { 1 } else { self.dice.between(1, rank) };
                let last = &shape[rank.checked_sub(count)?..];
                self.set("normalized_shape", ints(last.to_vec()));
                self.give("weight", last).and_then(|()| self.give("bias", last))
            }
            "batch_norm" | "group_norm" => {
                let channels = *shape.get(1)?;
                let groups = self.divisor(channels);
                self.set("num_groups", int(groups));
                // These come first, so that neither is also a running statistic, which is written to.
                self.give("weight", &[channels]).and_then(|()| self.give("bias", &[channels]))?;
                if op == "batch_norm" {
                    let mut running = [Arg::None, Arg::None];
                    if self.dice.percent(70) {
                        let mean = self.fresh(&[channels], self.x.dtype)?;
                        let variance = self.filled(&[channels], self.x.dtype, &POSITIVE)?;
                        running = [mean.name, variance.name].map(Arg::Tensor);
                    }
                    let is_training = running[0] == Arg::None || self.dice.percent(50);
                    self.args.extend(
                        ["running_mean", "running_var"].map(String::from).into_iter().zip(running),
                    );
                    self.set("training", Arg::Bool(is_training));
                }
                Some(())
            }
            "scaled_dot_product_attention" => self.attention(),
            "mse_loss" | "l1_loss" | "smooth_l1_loss" => self.give("target", &shape),
            "binary_cross_entropy_with_logits" => {
                let target = self.filled(&shape, self.x.dtype, &SHARES)?;
                self.set("target", Arg::Tensor(target.name));
                let each = self.within(&shape);
                self.weights("weight", &each)?;
                self.weights("pos_weight", &shape[rank.saturating_sub(1)..])
            }
            "cross_entropy_loss" | "nll_loss" | "nll_loss_nd" => {
                self.classes(op == "cross_entropy_loss")
            }
            _ => Some(()),
        }
    }

    fn divisor(&mut self, count: usize) -> usize {
        let all: Vec<_> =
            (1..=count.max(1)).filter(|divisor| count.is_multiple_of(*divisor)).collect();
        self.dice.pick(&all)
    }

    /// Whether each element of the first operand may be multiplied so often.
    fn affords(&self, times: usize) -> Option<()> {
        (self.x.shape.iter().product::<usize>() * times <= MAX_WORK).then_some(())
    }

    fn weights(&mut self, name: &str, shape: &[usize]) -> Option<()> {
        let weights = match self.dice.percent(45) {
            true => Arg::Tensor(self.filled(shape, self.x.dtype, &POSITIVE)?.name),
            false => Arg::None,
        };
        self.set(name, weights);
        Some(())
    }

    fn product(&mut self, op: &str) -> Option<()> {
        let (&inner, rows) = self.x.shape.split_last()?;
        let (batch, columns) =
            (rows[..rows.len().saturating_sub(1)].to_vec(), self.theme.length(self.dice));
        let result = [rows, &[columns]].concat();
        bounded(&result).and(self.affords(columns))?;
        let right = [&batch[..], &[inner, columns]].concat();
        match op {
            "linear" => {
                self.give("weight", &[columns, inner]).and_then(|()| self.give("bias", &[columns]))
            }
            "mv" | "dot" => self.give(if op == "mv" { "vec" } else { "tensor" }, &[inner]),
            "matmul" if self.dice.percent(15) => self.give("other", &[inner]),
            "matmul" => {
                let mut batch = self.within(&batch);
                batch.extend((self.rank() <= 2 && self.dice.percent(30)).then_some(3));
                self.give("other", &[&batch[..], &[inner, columns]].concat())
            }
            "addmm" | "baddbmm" => {
                let (x, addend) = (Arg::Tensor(self.x.name.clone()), self.within(&result));
                self.set(if op == "addmm" { "mat1" } else { "batch1" }, x);
                self.give(if op == "addmm" { "mat2" } else { "batch2" }, &right)?;
                self.give("self", &addend)
            }
            _ => self.give("mat2", &right),
        }
    }

    /// Sets `name` to a number for each spatial axis, and returns them.
    fn each(&mut self, name: &str, axes: usize, from: &[usize]) -> Vec<usize> {
        let values: Vec<_> = (0..axes).map(|_| self.dice.pick(from)).collect();
        self.set(name, ints(values.clone()));
        values
    }

    fn convolution(&mut self, axes: usize, is_transposed: bool) -> Option<()> {
        let shape = self.x.shape.clone();
        let channels = shape[shape.len().checked_sub(axes + 1)?];
        let groups = if self.dice.percent(50) { 1 } else { self.divisor(channels) };
        let made = if groups > 4 { self.dice.between(1, 2) } else { self.theme.length(self.dice) };
        let strides = self.each("stride", axes, &[1, 1, 2, 3]);
        let padding = self.each("padding", axes, &[0, 0, 1, 2, 3]);
        let dilation = self.each("dilation", axes, &[1, 1, 1, 2, 3]);
        let extra = ints(strides.iter().map(|stride| self.dice.below(*stride)));
        self.set("output_padding", extra);
        self.set("groups", int(groups));
        if self.param("padding")?.ty.kind == Kind::Str {
            let mode = self.dice.pick(&["same", "same", "valid"]);
            self.set("padding", Arg::Str(mode.into()));
            self.each("stride", axes, &[1]);
        }
        let mut weight = if is_transposed {
            vec![channels, made]
        } else {
            vec![made * groups, channels / groups]
        };
        for (at, length) in shape[shape.len() - axes..].iter().enumerate() {
            let room = (length + 2 * padding[at]).div_ceil(dilation[at]);
            weight.push(self.dice.between(1, if is_transposed { 4 } else { room.min(5) }));
        }
        let spread: usize = if is_transposed { strides.iter().product() } else { 1 };
        self.affords(made * spread * weight[2..].iter().product::<usize>())?;
        self.give("weight", &weight).and_then(|()| self.give("bias", &[made * groups]))
    }

    fn pool(&mut self, axes: usize) -> Option<()> {
        let lengths = self.x.shape[self.rank() - axes..].to_vec();
        let kernel: Vec<_> =
            lengths.iter().map(|length| self.dice.between(1, (length + 1).min(5))).collect();
        let padding = ints(kernel.iter().map(|size| self.dice.between(0, size / 2)));
        self.set("kernel_size", ints(kernel));
        self.set("padding", padding);
        // PyTorch's gradient writes out of bounds for a window that steps over every element.
        let dilation =
            ints(lengths.iter().map(|length| self.dice.pick(&[1, 1, 1, 2, 3]).min(*length).max(1)));
        self.set("dilation", dilation);
        Some(())
    }

    fn resize(&mut self, axes: usize) -> Option<()> {
        let (kept, lengths) = self.x.shape.split_at(self.rank() - axes);
        let (mut shape, lengths) = (kept.to_vec(), lengths.to_vec());
        shape.extend(lengths.iter().map(|length| self.dice.between(1, 2 * length + 2)));
        bounded(&shape)?;
        for name in ["scales", "scales_d", "scales_h", "scales_w", "scale_factors"] {
            self.set(name, Arg::None);
        }
        self.set("output_size", ints(shape[shape.len() - axes..].to_vec()));
        if self.param("scale_factors").is_some() && self.dice.percent(70) {
            let factors = (0..axes)
                .map(|_| Arg::Float(self.dice.pick(&[2.0, 2.0, 1.5, 0.5, 1.0, 0.6, 2.3, 3.0])));
            let factors = Arg::List(factors.collect());
            self.set("scale_factors", factors);
            self.set("output_size", Arg::None);
        }
        Some(())
    }

    fn attention(&mut self) -> Option<()> {
        let shape = self.x.shape.clone();
        let (batch, &[queries, width]) = shape.split_last_chunk()?;
        let other = self.theme.length(self.dice);
        let keys = self.dice.pick(&[other, other, queries.min(65)]);
        let scores = [batch, &[queries, keys]].concat();
        bounded(&scores).and(self.affords(keys))?;
        let (mut shared, is_grouped) = (batch.to_vec(), !batch.is_empty() && self.dice.percent(25));
        if let Some(heads) = shared.last_mut().filter(|_| is_grouped) {
            *heads = self.divisor(*heads);
        }
        let made = self.dice.pick(&[width, width, 3]);
        self.give("key", &[&shared[..], &[keys, width]].concat())?;
        self.give("value", &[&shared[..], &[keys, made]].concat())?;
        let masked = [&self.within(batch)[..], &[queries, keys]].concat();
        let mask = match self.dice.below(4) {
            0 => Arg::Tensor(self.fresh(&masked, DType::Bool)?.name),
            1 => self.tensor(&masked)?,
            _ => Arg::None,
        };
        let is_causal = mask == Arg::None && self.dice.percent(50);
        self.set("attn_mask", mask);
        self.set("is_causal", Arg::Bool(is_causal));
        self.set("enable_gqa", Arg::Bool(is_grouped));
        Some(())
    }

    fn classes(&mut self, takes_shares: bool) -> Option<()> {
        let mut shape = self.x.shape.clone();
        let axis = shape.len().checked_sub(1)?.min(1);
        let (classes, mut ignored) = (shape[axis], -100);
        let target = if takes_shares && self.dice.percent(25) {
            self.filled(&shape, self.x.dtype, &SHARES)?
        } else {
            shape.remove(axis);
            ignored = if self.dice.percent(40) { self.dice.below(classes) as i64 } else { ignored };
            self.filled(&shape, DType::I64, &Fill::Integers { low: 0, high: classes as i128 })?
        };
        self.set("target", Arg::Tensor(target.name));
        self.set("ignore_index", Arg::Int(ignored));
        self.weights("weight", &[classes])
    }
}
