//! Gradients that differ from PyTorch's.

use candle_core::DType::{F32, F64, I64};
use candle_core::{Module, Result, Tensor, Var};
use candle_nn::{LayerNorm, ops};

use crate::{CPU, NAN, Program, row, shaped, typed, vector};

/// The gradient of the sum of `function` at `x`. It has no elements if candle gives none.
fn gradient(x: Result<Tensor>, function: fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = Var::from_tensor(&x?)?;
    let all = function(&x)?.sum_all()?.backward()?;
    all.get(&x).cloned().map_or_else(|| vector(&[]), Ok)
}

pub const ALL: &[Program] = &[
    ("conv1d_kernel/gradient", || {
        gradient(shaped(&[1., 1.], (2, 1, 1)), |kernel| {
            let y = shaped(&[1., 2.], (2, 1, 1))?.conv1d(kernel, 0, 1, 1, 1)?;
            y * shaped(&[1., 2., 3., 4.], (2, 2, 1))?
        })
    }),
    ("max_pool_gradient", || gradient(row(&[1., 2.]), |x| x.max_pool2d((1, 2)))),
    ("pool_gradient_remainder", || gradient(row(&[1., 2., 3.]), |x| x.avg_pool2d((1, 2)))),
    ("scatter_gradient/scatter", || {
        gradient(vector(&[1.]), |x| x.scatter(&typed(&[0.], I64)?, &vector(&[2.])?, 0))
    }),
    ("scatter_gradient/scatter_add", || {
        gradient(vector(&[1.]), |x| x.scatter_add(&typed(&[0.], I64)?, &vector(&[2.])?, 0))
    }),
    ("upsample_gradient", || gradient(shaped(&[1.], (1, 1, 1)), |x| x.upsample_nearest1d(1)? + x)),
    ("layer_norm_gradient", || {
        gradient(vector(&[0., 0.]), |bias| {
            LayerNorm::new(vector(&[1., 1.])?, bias.clone(), 1e-5).forward(&vector(&[0., 1.])?)
        })
    }),
    ("max_tie_gradient", || gradient(vector(&[2., 2.]), Tensor::max_all)),
    ("conv2d_gradient_shape", || gradient(row(&[1., 2.]), |x| x.conv2d(&row(&[1.])?, 0, 2, 1, 1))),
    ("gelu_gradient/erf", || gradient(typed(&[-0.75], F64), Tensor::gelu_erf)),
    ("gelu_gradient/tanh", || gradient(typed(&[-0.75], F64), Tensor::gelu)),
    ("divisor_gradient/div", || gradient(vector(&[1e-30]), |x| vector(&[1e-30])? / x)),
    ("divisor_gradient/reciprocal", || gradient(vector(&[2e19]), Tensor::recip)),
    ("zeroth_power_gradient", || gradient(vector(&[0.]), |x| x.powf(0.0))),
    ("masked_gradient", || gradient(vector(&[-1.]), |x| x.relu()?.sqrt())),
    ("shift_gradient", || {
        gradient(Tensor::zeros((1000, 2), F32, CPU), |x| x.log_sum_exp(0))?.get(0)?.get(0)
    }),
    ("elu_cancellation/gradient", || gradient(vector(&[-20.]), |x| x.elu(1.0))),
    ("mish_cancellation/gradient", || gradient(vector(&[90.]), ops::mish)),
    ("kink_gradient/relu", || gradient(vector(&[0.]), Tensor::relu)),
    ("kink_gradient/abs", || gradient(vector(&[0.]), Tensor::abs)),
    ("kink_gradient/clamp", || gradient(vector(&[0.]), |x| x.clamp(0f32, 1f32))),
    ("kink_gradient/leaky_relu", || gradient(vector(&[0.]), |x| ops::leaky_relu(x, 0.5))),
    ("nan_gradient/maximum", || gradient(vector(&[NAN]), |x| x.maximum(1f32))),
    ("nan_gradient/abs", || gradient(vector(&[NAN]), Tensor::abs)),
];
