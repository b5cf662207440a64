//! Tensors that are named after another one.

/// What a tensor is to the one whose name it extends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// An output with the gradient of an input.
    Gradient,
    /// An input with the gradient that a result starts the backward pass with.
    Seed,
    /// A result once more, from its step taken alone.
    Alone,
    /// An input with the golden's value of a result, for the steps that are taken alone.
    Golden,
    /// An output with the whole storage of an input.
    Storage,
    /// In a golden, an output as it is when every Bernoulli draw falls the other way.
    Flipped,
}

impl Role {
    fn suffix(self) -> &'static str {
        match self {
            Self::Gradient => ".grad",
            Self::Seed => ".seed",
            Self::Alone => ".alone",
            Self::Golden => ".golden",
            Self::Storage => ".storage",
            Self::Flipped => ".flipped",
        }
    }

    /// The name of the tensor that has this role for `base`.
    pub fn of(self, base: &str) -> String {
        format!("{base}{}", self.suffix())
    }

    /// The tensor that `name` has this role for, if it has this role.
    pub fn base(self, name: &str) -> Option<&str> {
        name.strip_suffix(self.suffix())
    }

    pub fn is(self, name: &str) -> bool {
        self.base(name).is_some()
    }
}
