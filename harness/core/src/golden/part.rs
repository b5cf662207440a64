//! The tensors that a golden keeps beside an output.

/// The element's position, the code's lowest bit and width, its first valid value and how many follow.
pub const FIELD_COLUMNS: usize = 5;

/// Stored as `NAME@part`, or as `NAME@part:ARITHMETIC` for another arithmetic than the default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The program's result in f64. That of a large half is stored as an f32.
    Truth,
    /// How far from the truth each element may be. An output that must be exact has none.
    Budget,
    /// A row for the whole output, and one for each of its rows if those are judged: how large their
    /// errors may be together.
    Limits,
    /// For each element, a code that says why it is not really checked.
    Reasons,
    /// For each index, its lane times the lanes' length plus its place in the lane's order, or -1.
    Slots,
    /// What the program adds to each index.
    Offsets,
    /// With a row for each lane of the operand: the least rank that each element may take.
    Low,
    /// The greatest such rank.
    High,
    /// The value that stands for each of those elements, if the indices are looked up in a table.
    Labels,
    /// The floats whose codes an integer output holds. The other parts are then of these.
    Decoded,
    /// For an integer output that packs several codes: a row of [`FIELD_COLUMNS`] i64 for each code
    /// that rounding can change.
    Fields,
    /// What runners get from `prepare`. It belongs to an input, and not to an output.
    Prepared,
    /// Only in format 1: a rank for each element of the operand, which ties share.
    Keys,
    /// For each element, the number of the random draw that it shows, or -1.
    Draws,
    /// In f64, along one more first axis: PyTorch's results for slightly other programs. The kind
    /// of those stands in place of an arithmetic.
    Variants,
}

impl Part {
    const NAMES: [(&str, Self); 15] = [
        ("truth", Self::Truth),
        ("budget", Self::Budget),
        ("limits", Self::Limits),
        ("reasons", Self::Reasons),
        ("slots", Self::Slots),
        ("offsets", Self::Offsets),
        ("low", Self::Low),
        ("high", Self::High),
        ("labels", Self::Labels),
        ("decoded", Self::Decoded),
        ("fields", Self::Fields),
        ("prepared", Self::Prepared),
        ("keys", Self::Keys),
        ("draws", Self::Draws),
        ("variants", Self::Variants),
    ];

    /// What this part of the tensor `name` is stored as.
    pub fn key(self, name: &str) -> String {
        self.key_under(name, "")
    }

    pub fn key_under(self, name: &str, arithmetic: &str) -> String {
        let (part, _) = Self::NAMES[self as usize];
        format!("{name}@{part}:{arithmetic}").trim_end_matches(':').into()
    }

    /// The tensor's name, the part if it is a known one, and the arithmetic. `None` for an output.
    pub(super) fn parse(key: &str) -> Option<(&str, Option<Self>, &str)> {
        let (name, rest) = key.split_once('@')?;
        let (part, arithmetic) = rest.split_once(':').unwrap_or((rest, ""));
        let part = Self::NAMES.iter().find(|(own, _)| *own == part).map(|(_, part)| *part);
        Some((name, part, arithmetic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_leads_back_to_its_part() {
        for (_, part) in Part::NAMES {
            assert_eq!(Part::parse(&part.key_under("y", "tf32")), Some(("y", Some(part), "tf32")));
        }
        assert_eq!(Part::Budget.key("y"), "y@budget");
    }
}
