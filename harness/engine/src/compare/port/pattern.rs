//! Names with holes for numbers, such as `l_out-{n}`.

use std::collections::HashMap;

/// The text before the first hole, the hole's name, and the rest.
fn first_hole(pattern: &str) -> Option<(&str, &str, &str)> {
    pattern.match_indices('{').find_map(|(at, _)| {
        let (name, rest) = pattern[at + 1..].split_once('}')?;
        let is_word = !name.is_empty() && name.chars().all(|own| own.is_alphabetic() || own == '_');
        is_word.then_some((&pattern[..at], name, rest))
    })
}

fn holes(pattern: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(first_hole(pattern), |(.., rest)| first_hole(rest)).map(|own| own.1)
}

pub fn has_holes(pattern: &str) -> bool {
    first_hole(pattern).is_some()
}

/// A hole of `pattern` that `source` lacks.
pub fn unknown_hole<'a>(pattern: &'a str, source: &str) -> Option<&'a str> {
    holes(pattern).find(|hole| holes(source).all(|own| own != *hole))
}

/// What `name` has in each hole, if it fits.
pub fn numbers<'a>(mut pattern: &'a str, mut name: &str) -> Option<HashMap<&'a str, u64>> {
    let mut found = HashMap::new();
    while let Some((before, hole, rest)) = first_hole(pattern) {
        name = name.strip_prefix(before)?;
        let digits = name.find(|own: char| !own.is_ascii_digit()).unwrap_or(name.len());
        let number = name[..digits].parse().ok()?;
        (*found.entry(hole).or_insert(number) == number).then_some(())?;
        (pattern, name) = (rest, &name[digits..]);
    }
    (pattern == name).then_some(found)
}

pub fn filled(pattern: &str, numbers: &HashMap<&str, u64>) -> String {
    let fill = |text: String, (hole, number): (&&str, &u64)| {
        text.replace(&format!("{{{hole}}}"), &number.to_string())
    };
    numbers.iter().fold(pattern.into(), fill)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_takes_a_whole_number() {
        let layer = |pattern, name| numbers(pattern, name).map(|own| filled("l.{n}.x", &own));
        assert_eq!(layer("out-{n}", "out-12").as_deref(), Some("l.12.x"));
        assert_eq!(layer("{step}_b{n}/q", "0031_b007/q").as_deref(), Some("l.7.x"));
        for name in ["out-", "out-1.2", "out-x", "xout-1"] {
            assert_eq!(layer("out-{n}", name), None);
        }
        assert_eq!(layer("{n}-{n}", "1-2"), None);
    }
}
