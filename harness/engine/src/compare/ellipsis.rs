//! Arrays and tables that were printed with `...` in place of most of their elements.

use std::collections::VecDeque;

use super::number::Printed;
use super::tokens::{Line, Lines};

/// Those of Unicode, as Julia and Polars print them.
const MARKS: [char; 4] = ['…', '⋯', '⋮', '⋱'];

const SEPARATORS: [char; 8] = [',', ';', '|', '│', '┆', '(', ')', '"'];

/// How many pieces on either side of a gap can tell an array from prose.
const REACH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Gap,
    Element { has_point: bool },
    Open,
    Close,
    Word,
}

/// The first of the `lines` of `text` that leaves elements out.
pub fn find(text: &str, lines: Lines) -> Option<Line> {
    let has_gap = |text: &str| text.contains("...") || text.contains(MARKS);
    // JSON may spell the marks by their codes.
    (has_gap(text) || text.contains("\\u2")).then_some(())?;
    // pandas ends what it has cut with its size.
    let has_footer = text.lines().any(|line| {
        (line.contains(" rows x ") && line.contains(" columns]"))
            || (line.contains("Length: ") && line.contains("dtype: "))
    });
    // A line, and two on either side.
    let mut near = VecDeque::from([None, None]);
    for line in lines.map(Result::ok).chain([None, None]) {
        near.push_back(line);
        if near.len() < 5 {
            continue;
        }
        let joined =
            |at| Vec::from_iter(near.range(at).flatten().flat_map(|own: &Line| pieces(&own.text)));
        let is_marked = near[2].as_ref().is_some_and(|line| has_gap(&line.text));
        if is_marked && leaves_out([0..2, 2..3, 3..5].map(joined), has_footer) {
            return near.remove(2)?;
        }
        near.pop_front();
    }
    None
}

fn leaves_out([above, own, below]: [Vec<Piece>; 3], has_footer: bool) -> bool {
    let is_table_row = own.len() > 1
        && own.iter().all(|piece| *piece == Piece::Gap)
        && above.iter().any(|piece| matches!(piece, Piece::Element { .. }));
    let mut gaps = (0..own.len()).filter(|gap| own[*gap] == Piece::Gap);
    is_table_row
        || gaps.any(|gap| {
            let before = above.iter().chain(&own[..gap]).rev();
            has_footer || is_in_array(before, own[gap + 1..].iter().chain(&below))
        })
}

/// Both sides come from the gap outwards.
fn is_in_array<'a>(
    before: impl Iterator<Item = &'a Piece>,
    after: impl Iterator<Item = &'a Piece>,
) -> bool {
    let is_inside = |piece: &&Piece| !matches!(piece, Piece::Word | Piece::Gap);
    let before: Vec<_> = before.take(REACH).take_while(is_inside).copied().collect();
    let mut after = after.take(REACH).peekable();
    let ends_in_words = after.peek() == Some(&&Piece::Word);
    let after: Vec<_> = after.take_while(is_inside).copied().collect();
    let count = |side: &[Piece], wanted| side.iter().filter(|piece| **piece == wanted).count();
    let floats = |side: &[Piece]| count(side, Piece::Element { has_point: true });
    let [left, right] = [&before, &after]
        .map(|side| floats(side) + count(side, Piece::Element { has_point: false }));
    let is_bracketed = count(&before, Piece::Open) > count(&before, Piece::Close);
    (is_bracketed && left + right > 0 && !ends_in_words)
        || left.min(right) >= 2
        || (right > 0 && (left >= 3 || floats(&before) >= 2))
        || (floats(&before) >= 3 && !ends_in_words)
}

fn pieces(line: &str) -> Vec<Piece> {
    // An array may have been printed into a string.
    let line = &line.replace("\\n", " ");
    let is_name = |c: char| c.is_alphabetic() || c == '_';
    let (mut spaced, mut at) = (String::new(), 0);
    while let Some(first) = line[at..].chars().next() {
        let (before, rest) = line.split_at(at);
        let is_dots =
            rest.starts_with("...") && !rest[3..].starts_with('.') && !before.ends_with('.');
        let length = if is_dots { 3 } else { first.len_utf8() };
        match first {
            // Dots that hang on a word are prose, and such a bracket is an index.
            _ if before.ends_with(is_name)
                && (is_dots || first == '[' || MARKS.contains(&first)) =>
            {
                spaced += "_ "
            }
            _ if is_dots || MARKS.contains(&first) => spaced += " ... ",
            '[' | '{' => spaced += " [ ",
            ']' | '}' => spaced += " ] ",
            _ if SEPARATORS.contains(&first) => spaced.push(' '),
            _ => spaced.push(first),
        }
        at += length;
    }
    let piece = |word: &str| match word {
        "..." | ".." => Piece::Gap,
        "[" => Piece::Open,
        "]" => Piece::Close,
        _ if is_element(word) => Piece::Element { has_point: word.contains('.') },
        _ => Piece::Word,
    };
    spaced.split_whitespace().map(piece).collect()
}

/// A number, which may be complex, a truth value, a masked element or a quoted string.
fn is_element(word: &str) -> bool {
    let rest = Printed::scan(word).map(|number| &word[number.text.len()..]);
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(['j', 'i']))
        || ["true", "false", "none", "--"].iter().any(|own| own.eq_ignore_ascii_case(word))
        || (word.len() > 1 && word.starts_with('\'') && word.ends_with('\''))
}

#[cfg(test)]
mod tests {
    use super::super::text::lines;
    use super::*;

    #[test]
    fn arrays_and_tables_with_gaps_are_found() {
        for text in [
            "[0. 1. 2. ... 7. 8. 9.]",
            "[[1 2]\n [3 4]\n ...\n [5 6]]",
            "[[1]\n ...\n [9]]",
            "x = tensor([ 0.1000, -0.2000,  ...,  1.0e-03,    nan], grad_fn=<X>)",
            "tensor([[1, 2],\n        ...,\n        [3, 4]])",
            "[ True False ... True]",
            "[1.+0.j 2.-1.j ... 3.+0.j]",
            "['a' 'b' ... 'z']",
            "[1, 2, 3, …, 9]",
            "[1,2,...,9]",
            "Tensor[0.1, 0.2, ..., 0.9]",
            r"[[1 2]\n ...\n [5 6]]",
            "[0.5, 0.25, ...]",
            "[..., 8, 9]",
            "first: 0.1 0.2 0.3 ...",
            "0.1 0.2 … 0.8 0.9",
            "0.1\n0.2\n⋮\n0.8\n0.9",
            "a  0.1  0.2\n.. ...  ...\nz  0.3  0.4",
            "     a  ...    z\nx  0.1  ...  0.2\n\n[1 rows x 26 columns]",
            "a    0.1\n    ...\nz    0.2\nLength: 99, dtype: float64",
            "│ 1 ┆ a │\n│ … ┆ … │\n│ 9 ┆ z │",
        ] {
            assert!(find(text, lines(text)).is_some(), "{text}");
        }
    }

    #[test]
    fn prose_is_not() {
        for text in [
            "Loading...\n1 2 3",
            "1 2 3\nLoading…\n4 5 6",
            "test 1 ... ok\ntest 2 ... ok",
            "epoch 1 ... 0.5\nepoch 2 ... 0.4",
            "3... 2... 1...",
            "[1/2] ...\n[2/2] ...",
            "[1] ... done",
            "he said [...] that",
            "x[0, ...] has shape (1, 3, ...)",
            "for i in [1, 2, ..., n]",
            "1 2 ........ 3 4",
            "step 1\n...\nstep 2",
            "[0.1, 0.2, 0.3]\n... done",
        ] {
            assert!(find(text, lines(text)).is_none(), "{text}");
        }
    }
}
