//! The ways in which a library may differ from PyTorch on purpose, by name.

use crate::outcome::Severity;

/// In the order in which they are tried, so the narrower comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convention {
    Promotion,
    MaskedRows,
    Kinks,
    Ties,
    DropsNan,
    Poles,
    FewUlps,
    AbsoluteError,
    F32Accuracy,
    ZeroDimAxes,
    Strict,
    Lenient,
    ForwardOnly,
}

impl Convention {
    /// Each with its name, and what it says of a library.
    pub const ALL: [(Self, &str, &str); 13] = [
        (Self::Promotion, "promotion", "other type promotion"),
        (Self::MaskedRows, "masked_rows", "a fully masked row is not zero"),
        (Self::Kinks, "kinks", "another gradient at ties and kinks"),
        (Self::Ties, "ties", "ties go the other way"),
        (Self::DropsNan, "drops_nan", "selections ignore NaN"),
        (Self::Poles, "poles", "other values at NaN and poles"),
        (Self::FewUlps, "few_ulps", "a few ULP too far off"),
        (Self::AbsoluteError, "absolute_error", "small results are accurate only absolutely"),
        (Self::F32Accuracy, "f32_accuracy", "f64 is only as accurate as f32"),
        (Self::ZeroDimAxes, "zero_dim_axes", "a 0-d tensor has no axis"),
        (Self::Strict, "strict", "refuses some dtypes, empty tensors or arguments"),
        (Self::Lenient, "lenient", "accepts what PyTorch rejects"),
        (Self::ForwardOnly, "forward_only", "no gradients"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn describe(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, own, _)| *own == name).map(|(convention, ..)| convention)
    }

    /// That of a failure which it explains.
    pub fn severity(self) -> Severity {
        match self {
            Self::FewUlps | Self::AbsoluteError | Self::F32Accuracy => Severity::Imprecise,
            _ => Severity::Convention,
        }
    }
}
