//! candle-nn's fused attention for the CPU.

use candle_core::{CpuStorage, CustomOp3, DType, Layout, Shape, Storage, Tensor, bail};
use candle_nn::attention::{AttnMask, flash_attn};
use half::{bf16, f16};

use super::{DEFAULT, Op, one};
use crate::call::Call;
use crate::error::{Result, lacks, needs};
use crate::transfer::Value;

pub const OPS: &[Op] = &[("scaled_dot_product_attention", DEFAULT, attention)];

fn attention(c: &Call) -> Result<Vec<Value>> {
    c.without("attn_mask")?;
    c.fixed("dropout_p", 0.0)?;
    let q = c.float("query")?;
    let (k, v) = (c.operand("key", q.dtype())?, c.operand("value", q.dtype())?);

    // The kernels trust their shapes, and read memory by them without checks.
    let (&[batch, heads, _, width], &[key_batch, key_heads, _, key_width]) = (q.dims(), k.dims())
    else {
        return Err(lacks("attention for such shapes"));
    };
    let is_grouped = c.flag("enable_gqa")? && heads.is_multiple_of(key_heads);
    let fits = (batch, width) == (key_batch, key_width) && (heads == key_heads || is_grouped);
    let is_empty = q.elem_count() == 0 || k.elem_count() == 0;
    needs(fits && k.dims() == v.dims() && !is_empty, "attention for such shapes")?;

    let kernel = match q.dtype() {
        DType::F32 => flash_attn::<f32>,
        DType::F16 => flash_attn::<f16>,
        DType::BF16 if batch == 1 => flash_attn::<bf16>,
        _ => return Err(lacks("attention in this dtype")),
    };
    let scale = c.optional("scale", Call::number)?.unwrap_or((width as f64).sqrt().recip());
    let mask = if c.flag("is_causal")? { AttnMask::causal() } else { AttnMask::None };
    // It takes positions before heads, and answers in f32 for a batch of one.
    let (q, k, v) = (q.transpose(1, 2)?, k.transpose(1, 2)?, v.transpose(1, 2)?);
    let y = kernel(&q, &k, &v, scale as f32, mask, None, None)?.to_dtype(q.dtype())?;
    one(q.apply_op3(&k, &v, Inference(y.force_contiguous()?)))
}

/// The result of a kernel that is made for inference. A backward pass through it is refused.
struct Inference(Tensor);

impl CustomOp3 for Inference {
    fn name(&self) -> &'static str {
        "flash_attn"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        match &*self.0.storage_and_layout().0 {
            Storage::Cpu(storage) => Ok((storage.clone(), self.0.shape().clone())),
            _ => bail!("the result is not on the CPU"),
        }
    }
}
