//! The part of a result that a dump holds, as Python writes it: `:, -1`.

use serde::{Deserialize, Serialize};
use twinsor_core::diagnostic::Result;
use twinsor_core::document::{Node, Value};

/// In JSON a number, a pair or null.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Index {
    Place(i64),
    Range(Option<i64>, Option<i64>),
    /// `...`
    Rest,
}

/// From one text, or from a list of texts and numbers.
pub fn read(node: &Node) -> Result<Vec<Index>> {
    let text = |item: &Node| match &item.value {
        Value::Int(place) => Some(place.to_string()),
        _ => item.as_str().map(String::from),
    };
    let items: Option<Vec<_>> = node.items().iter().map(text).collect();
    items.and_then(|items| parse(&items.join(","))).ok_or_else(|| {
        let help = "it picks from the layer's result: \":, -1\" is the last token of [1, 8, 576]";
        node.expected("places and ranges as in Python, with no step").help(help)
    })
}

fn parse(text: &str) -> Option<Vec<Index>> {
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|own| own.strip_suffix(']')).unwrap_or(text);
    let end = |text: &str| match text.trim() {
        "" => Some(None),
        number => number.parse().ok().map(Some),
    };
    let one = |item: &str| match item.split_once(':') {
        Some((start, stop)) => Some(Index::Range(end(start)?, end(stop)?)),
        None if item.trim() == "..." => Some(Index::Rest),
        None => end(item)?.filter(|place| *place < i64::MAX).map(Index::Place),
    };
    let items: Vec<_> =
        text.trim_end().trim_end_matches(',').split(',').map(one).collect::<Option<_>>()?;
    (items.iter().filter(|item| **item == Index::Rest).count() < 2).then_some(items)
}

pub fn show(slice: &[Index]) -> String {
    let end = |end: &Option<i64>| end.map(|own| own.to_string()).unwrap_or_default();
    let one = |item: &Index| match item {
        Index::Place(place) => place.to_string(),
        Index::Range(start, stop) => format!("{}:{}", end(start), end(stop)),
        Index::Rest => "...".into(),
    };
    slice.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// For each axis of `shape`, where the part starts and how long it is. `None` if it is empty.
pub fn extents(slice: &[Index], shape: &[usize]) -> Option<Vec<(usize, usize)>> {
    let spare = shape.len().checked_sub(slice.iter().filter(|own| **own != Index::Rest).count())?;
    let whole = Index::Range(None, None);
    let spread = |own: &Index| if *own == Index::Rest { vec![whole; spare] } else { vec![*own] };
    let items = slice.iter().flat_map(spread).chain(std::iter::repeat(whole));
    let one = |(item, size): (Index, &usize)| {
        let (start, stop) = match item {
            Index::Place(place) => (Some(place), Some(place + 1).filter(|stop| *stop != 0)),
            Index::Range(start, stop) => (start, stop),
            Index::Rest => (None, None),
        };
        let size = *size as i64;
        let place = |end: i64| (if end < 0 { end + size } else { end }).clamp(0, size) as usize;
        let (start, stop) = (place(start.unwrap_or(0)), place(stop.unwrap_or(size)));
        (start < stop || item == whole).then(|| (start, stop - start))
    };
    items.zip(shape).map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_mean_what_they_do_in_python() {
        let of = |text| extents(&parse(text)?, &[2, 8, 5]);
        for text in [":, -1", "[:, 7, :]", "..., -1:, :", " :,7:99, "] {
            assert_eq!(of(text), Some(vec![(0, 2), (7, 1), (0, 5)]), "{text}");
        }
        assert_eq!(of("0, :-2, 1:3"), Some(vec![(0, 1), (0, 6), (1, 2)]));
        for text in ["", "2", "-3", ":, 3:3", "0, 0, 0, 0", "::2", "..., ...", "last"] {
            assert_eq!(of(text), None, "{text}");
        }
    }
}
