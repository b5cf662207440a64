//! Results that differ from PyTorch's.

use candle_core::DType::{BF16, F16, F32, I64, U8};
use candle_core::{Module, Tensor};
use candle_nn::attention::{AttnMask, flash_attn};
use candle_nn::{BatchNorm, LayerNorm, Linear, loss, ops};

use crate::{CPU, INF, NAN, Program, row, shaped, typed, vector};

pub const ALL: &[Program] = &[
    ("matmul_batches", || {
        let x = Tensor::arange(0f32, 8.0, CPU)?.reshape((2, 2, 2))?.t()?;
        Linear::new(shaped(&[1., 0.], (1, 2))?, None).forward(&x)
    }),
    ("conv1d_kernel/value", || {
        let kernel = shaped(&[1., 2., 3., 4.], (1, 2, 2))?.t()?;
        shaped(&[0., 1., 0., 0.], (1, 2, 2))?.conv1d(&kernel, 0, 1, 1, 1)
    }),
    ("gather_smaller_index", || {
        shaped(&[1., 2., 3., 4.], (2, 2, 1))?.gather(&Tensor::zeros((2, 1, 1), I64, CPU)?, 2)
    }),
    ("bilinear_same_size", || {
        shaped(&[1., 2., 3., 4.], (1, 1, 2, 2))?.t()?.upsample_bilinear2d(2, 2, false)
    }),
    ("attention_causal", || {
        let v = Tensor::arange(0f32, 6.0, CPU)?.reshape((2, 3, 1, 1))?;
        let (q, k) = (Tensor::zeros((2, 2, 1, 1), F32, CPU)?, v.zeros_like()?);
        flash_attn::<f32>(&q, &k, &v, 1.0, AttnMask::causal(), None, None)
    }),
    ("cumsum_not_finite", || vector(&[1., INF])?.cumsum(0)),
    ("pow_by_logarithm/negative", || vector(&[-2.])?.pow(&vector(&[2.])?)),
    ("pow_by_logarithm/zero", || vector(&[0.])?.pow(&vector(&[0.])?)),
    ("number_operand/divide", || typed(&[6.], I64)? / 3.0),
    ("number_operand/subtract", || typed(&[5.], U8)? - 3.0),
    ("number_operand/large", || Tensor::new(&[-(1i64 << 53)], CPU)? + ((1i64 << 53) + 1) as f64),
    ("number_operand/half", || typed(&[0.5], F16)? * 1e5),
    ("layer_norm_variance", || {
        let layer = LayerNorm::new(vector(&[1., 1.])?, vector(&[0., 0.])?, 1e-5);
        layer.forward(&vector(&[40000., 40001.])?)
    }),
    ("sort_nan/order", || Ok(vector(&[NAN, 1.])?.sort_last_dim(true)?.0)),
    ("logsumexp_infinite", || vector(&[-INF])?.log_sum_exp(0)),
    ("bce_overflow", || loss::binary_cross_entropy_with_logit(&vector(&[17.])?, &vector(&[0.])?)),
    ("arange_drift", || vector(&[Tensor::arange_step(0f32, 1.0, 0.01, CPU)?.dims1()? as f64])),
    ("var_of_nothing", || vector(&[])?.var(0)),
    ("batch_norm_of_nothing/batch", || {
        let layer = BatchNorm::new_no_bias(1, vector(&[0.])?, vector(&[1.])?, 1e-5)?;
        layer.forward_train(&shaped(&[], (0, 1))?)?;
        Ok(layer.running_mean().clone())
    }),
    ("half_sum/sum", || typed(&[2048., 1., 1.], F16)?.sum_all()),
    ("half_sum/mean", || Tensor::ones(1000, BF16, CPU)?.mean(0)),
    ("half_sum/pool", || row(&[40000., 40000.])?.to_dtype(F16)?.avg_pool2d((1, 2))),
    ("half_sum/conv_transpose", || {
        let x = shaped(&[2048., 1., 1., 1., 1.], (1, 1, 5))?.to_dtype(F16)?;
        x.conv_transpose1d(&x.ones_like()?, 0, 0, 1, 1, 1)?.flatten_all()?.get(4)
    }),
    ("half_matmul", || {
        typed(&[2048., 1., 1.], F16)?.unsqueeze(0)?.matmul(&Tensor::ones((3, 2), F16, CPU)?)
    }),
    ("bf16_subnormal", || {
        let x = typed(&[1e-38; 32], BF16)?;
        (&x + x.zeros_like()?)?.get(0)
    }),
    ("half_steps", || ops::sigmoid(&typed(&[-12.], F16)?)),
    ("elu_cancellation/value", || vector(&[-1e-8])?.elu(1.0)),
    ("mish_cancellation/value", || ops::mish(&vector(&[-20.])?)),
    ("round_ties", || vector(&[2.5])?.round()),
    ("nan_is_dropped/relu", || vector(&[NAN])?.relu()),
    ("nan_is_dropped/maximum", || vector(&[1.])?.maximum(&vector(&[NAN])?)),
    ("nan_is_dropped/max", || vector(&[1., NAN])?.max(0)),
    ("nan_is_dropped/argmax", || vector(&[1., NAN])?.argmax(0)),
    ("nan_is_dropped/pool", || row(&[1., NAN])?.max_pool2d((1, 2))),
    ("chunk_sizes", || {
        let parts = vector(&[1., 2., 3., 4.])?.chunk(3, 0)?;
        Tensor::from_iter(parts.iter().map(|part| part.elem_count() as f32), CPU)
    }),
];
