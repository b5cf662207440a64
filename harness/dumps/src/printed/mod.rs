//! Arrays as NumPy, PyTorch and others print them, in brackets or as a bare table.

mod digits;
mod elements;

use std::borrow::Cow;

use twinsor_protocol::{DType, element_count};

pub use digits::Digits;
use elements::{Elements, element};

use crate::{Dump, Entry, Source};

/// What printers put before the parenthesis around an array.
const WRAPPERS: [&str; 6] =
    ["tf.Tensor(", "DeviceArray(", "tensor(", "Tensor(", "array(", "Array("];

/// What comes before a list that is about an array, and not one itself.
const ABOUT: [&str; 6] = ["Size(", "shape=", "shape:", "strides=", "Tensor", "Tensor["];

const MAX_AXES: usize = 64;

/// Where in the text, and what is wrong there.
type Fault = (usize, String);

/// An array is named by the words before it. `may_round` says whether digits may have been cut off.
pub(crate) fn read(source: &Source, may_round: bool) -> Result<Dump, String> {
    let text = twinsor_table::decode(&source.all()?)?;
    let read = if next_array(&text, 0).is_some() { bracketed } else { table };
    let mut dump = read(source, &text).map_err(|(at, cause)| {
        format!("on line {}, {cause}", 1 + text[..at].matches('\n').count())
    })?;
    if let Some(only) = dump.only() {
        dump.tensors = Dump::of_one(only.clone()).tensors;
    }
    dump.tensors.values_mut().for_each(|entry| entry.digits = entry.digits.filter(|_| may_round));
    Ok(dump)
}

/// Whether a file that starts with `head` is meant as printed arrays.
pub(crate) fn starts_with_array(head: &[u8]) -> bool {
    let text = twinsor_table::decode(head).unwrap_or_else(|_| String::from_utf8_lossy(head).into());
    if let Some(start) = next_array(&text, 0) {
        let lead = text[..start].trim();
        return lead.lines().count() <= 2 && !lead.contains(',');
    }
    let mut rows = rows(&text).map(|(_, row)| cells(row));
    let row = rows.next().map(|first| rows.next().unwrap_or(first));
    row.is_some_and(|row| row.take(8).all(|cell| element(&cell).is_some()))
}

/// `lead` without the start of a call such as `tensor(`, if it ends in one.
pub fn before_wrapper(lead: &str) -> Option<&str> {
    let bare = WRAPPERS.iter().find_map(|wrapper| lead.trim_end().strip_suffix(wrapper))?;
    (!bare.ends_with(is_name)).then_some(bare)
}

fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ','
}

fn word(text: &str) -> &str {
    let end = text.find(|c| is_separator(c) || c == '[' || c == ']').unwrap_or(text.len());
    // Python's own complex numbers stand in parentheses.
    let word = &text[..end];
    if word.starts_with('(') { word } else { word.split(')').next().unwrap_or(word) }
}

/// Where the next array starts: at its bracket, or for `tensor(0.5)` at its number.
fn next_array(text: &str, from: usize) -> Option<usize> {
    text[from..].match_indices(['[', '(']).find_map(|(at, mark)| {
        let (before, rest) = (&text[..from + at], &text[from + at + 1..]);
        if mark == "(" {
            before_wrapper(&text[..=from + at])?;
            let number = rest.split(|c| is_separator(c) || c == '(' || c == ')').next()?;
            return element(number).map(|_| from + at + 1);
        }
        let is_inner = before.trim_end().ends_with('[');
        let is_about = ABOUT.iter().any(|own| before.trim_end_matches(' ').ends_with(own));
        if is_inner || is_about || before.ends_with(is_name) {
            return None;
        }
        let inside = rest.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
        (inside.starts_with(']') || element(word(inside)).is_some()).then_some(from + at)
    })
}

fn bracketed(source: &Source, text: &str) -> Result<Dump, Fault> {
    let (mut dump, mut at) = (Dump::default(), 0);
    while let Some(start) = next_array(text, at) {
        let unwrapped = before_wrapper(&text[at..start]);
        let label = remarks(source, unwrapped.unwrap_or(&text[at..start]), true, &mut dump);
        let (elements, shape, mut end) = nested(text, start)?;
        let mut dtype = None;
        if unwrapped.is_some() {
            let length = closing(&text[end..]).ok_or((end, "it is cut short".into()))?;
            dtype = named_dtype(&text[end..end + length]);
            end += length + 1;
        }
        add(label, elements.entry(source, shape, dtype), &mut dump);
        at = end;
    }
    remarks(source, &text[at..], false, &mut dump);
    Ok(dump)
}

/// Without a label, or with one that is taken, it goes by its place.
fn add(label: &str, entry: Entry, to: &mut Dump) {
    let mut name = if label.is_empty() { to.tensors.len().to_string() } else { label.into() };
    while to.tensors.contains_key(&name) {
        name += &format!("#{}", to.tensors.len());
    }
    to.tensors.insert(name, entry);
}

/// Takes in what stands between arrays, and gives the label of the next if there is one.
fn remarks<'a>(source: &Source, text: &'a str, has_next: bool, to: &mut Dump) -> &'a str {
    let bare =
        |piece: &'a str| piece.trim_matches(|c: char| c.is_whitespace() || "{}\"':=".contains(c));
    let is_about = |line: &&str| line.starts_with("Tensor[") || line.starts_with(", shape=");
    let lines = text.lines().filter(|line| !is_about(line));
    let pieces =
        lines.flat_map(|line| line.trim_end().trim_end_matches("Parameter containing:").split(','));
    let mut pieces: Vec<_> = pieces.map(bare).filter(|piece| !piece.is_empty()).collect();
    let scalar = |piece: &'a str| {
        let (label, number) = piece.rsplit_once([':', '='])?;
        let mut elements = Elements::default();
        elements.push(number.trim()).ok()?;
        Some((bare(label), elements.entry(source, vec![], None)))
    };
    let label = pieces.pop_if(|last| has_next && scalar(last).is_none());
    for piece in pieces {
        match scalar(piece) {
            Some((label, entry)) => add(label, entry, to),
            None => drop(to.values.insert(piece.into(), String::new())),
        }
    }
    label.unwrap_or_default()
}

/// The length of `text` up to the parenthesis that it has not opened.
pub fn closing(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0
    })
}

/// The dtype that a printer names after an array.
pub fn named_dtype(trailer: &str) -> Option<DType> {
    let name = trailer.split_once("dtype=")?.1.split([',', ')', ' ']).next()?;
    DType::parse(name.rsplit('.').next()?)
}

/// The elements from `start`, their shape, and where they end.
fn nested(text: &str, start: usize) -> Result<(Elements, Vec<usize>, usize), Fault> {
    let (mut elements, mut at) = (Elements::default(), start);
    // For each open bracket, the elements before it and the lists in it; and the length of each axis.
    let (mut open, mut shape) = (Vec::<(usize, usize)>::new(), Vec::<Option<usize>>::new());
    let ragged = |at| (at, "the rows of an array differ in length".to_string());
    loop {
        at = text.len() - text[at..].trim_start_matches(is_separator).len();
        match text[at..].chars().next().ok_or((at, "it is cut short inside an array".into()))? {
            '[' if open.len() == MAX_AXES => return Err((at, "an array has too many axes".into())),
            '[' => {
                open.last_mut().into_iter().for_each(|(_, lists)| *lists += 1);
                open.push((elements.count(), 0));
                shape.resize(shape.len().max(open.len()), None);
                at += 1;
            }
            ']' => {
                let (before, lists) = open.pop().ok_or_else(|| ragged(at))?;
                let is_innermost = open.len() + 1 == shape.len();
                let length = if is_innermost { elements.count() - before } else { lists };
                if *shape[open.len()].get_or_insert(length) != length {
                    return Err(ragged(at));
                }
                at += 1;
            }
            _ => {
                let word = Some(word(&text[at..])).filter(|word| !word.is_empty()).unwrap_or(")");
                elements.push(word).map_err(|cause| (at, cause))?;
                if open.len() < shape.len() {
                    return Err(ragged(at));
                }
                at += word.len();
            }
        }
        if open.is_empty() {
            let shape: Vec<_> = shape.into_iter().flatten().collect();
            let is_whole = element_count(&shape) == Some(elements.count());
            return is_whole.then_some((elements, shape, at)).ok_or_else(|| ragged(at));
        }
    }
}

/// The lines that are neither blank nor comments, each with where it starts.
fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .split('\n')
        .scan(0, |at, line| Some((std::mem::replace(at, *at + line.len() + 1), line)));
    lines.filter(|(_, line)| {
        !line.trim_start().starts_with('#') && line.contains(|c| !is_separator(c) && c != ';')
    })
}

/// A comma beside a semicolon is a decimal point.
fn cells(row: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let has_semicolons = row.contains(';');
    let words = row.split(move |c: char| {
        c.is_whitespace() || c == '"' || c == if has_semicolons { ';' } else { ',' }
    });
    let words = words.filter(|word| !word.is_empty());
    words.map(|word| if word.contains(',') { word.replace(',', ".").into() } else { word.into() })
}

/// Numbers with no brackets, whose lines may wrap anywhere. Lines of words before them are a header.
fn table(source: &Source, text: &str) -> Result<Dump, Fault> {
    let (mut elements, mut widths) = (Elements::default(), Vec::new());
    let is_header = |(_, row): &(usize, &str)| {
        let numbers = cells(row).filter(|cell| element(cell).is_some()).count();
        cells(row).next().is_some_and(|cell| element(&cell).is_none())
            && 2 * numbers <= cells(row).count()
    };
    let (header, mut dump) = (rows(text).take_while(is_header), Dump::default());
    dump.values.extend(header.map(|(_, row)| (row.trim().into(), String::new())));
    let mut count = 0;
    for (at, row) in rows(text).skip_while(is_header) {
        let before = elements.count();
        cells(row).try_for_each(|cell| elements.push(&cell)).map_err(|cause| (at, cause))?;
        widths.extend(Some(elements.count() - before).filter(|own| widths.last() != Some(own)));
        count += 1;
    }
    let shape = match widths[..] {
        [] => return Err((0, "there is no printed array".into())),
        [width] if width > 1 && count > 1 => vec![count, width],
        _ => vec![elements.count()],
    };
    let mut entry = elements.entry(source, shape, None);
    entry.has_shape = false;
    Ok(Dump { values: dump.values, ..Dump::of_one(entry) })
}

#[cfg(test)]
mod tests {
    use twinsor_core::element::describe;

    use crate::{Adapter, from_bytes};

    fn read(text: &str) -> Result<String, String> {
        let dump = from_bytes(text.into(), &Adapter::Named("text"))?;
        let tensors = dump.tensors.iter().map(|(name, entry)| {
            let tensor = entry.load().unwrap();
            format!("{name} {} {:?}", describe(&tensor), tensor.to_f32())
        });
        Ok(Vec::from_iter(tensors).join("; ").trim().into())
    }

    #[test]
    fn every_printer_gives_the_same_array() {
        for text in [
            "[[1.  2.5]\n [3.\n  4. ]]",
            "array([[1. , 2.5],\n       [3. , 4. ]])",
            "w = Parameter containing:\ntensor([[1.0, 2.5],\n [3.0, 4.0]], device='cuda:0',\n grad_fn=<Add>)",
            "tf.Tensor(\n[[1.  2.5]\n [3.  4. ]], shape=(2, 2), dtype=float64)",
            "torch.Size([2, 2])\n[[1, 2.5], [3, 4]]\nTensor[[2, 2], f32]",
            "[[1, 2.5],\n [3, 4]], shape=[2, 2], strides=[2, 1], layout=Cc (0x5), const ndim=2",
            "# saved\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n",
            "a;b\n1;2,5\n3;4\n;\n",
        ] {
            assert_eq!(read(text).unwrap(), "f64[2, 2] [1.0, 2.5, 3.0, 4.0]", "{text}");
        }
    }

    #[test]
    fn labels_and_dtypes_are_kept() {
        for (text, right) in [
            (
                "x[0]: [1 2]\nloss = 0.5\ny\ntensor(2., dtype=torch.bfloat16)",
                "x[0] i64[2] [1.0, 2.0]; loss f64[] [0.5]; y bf16[] [2.0]",
            ),
            (r#"{"a": [true], "b": [[], []]}"#, "a bool[1] [1.0]; b f64[2, 0] []"),
            (
                "[1.  +2.j 3.5-4.j]\n[-inf]",
                "0 complex128[2] [1.0, 2.0, 3.5, -4.0]; 1 f64[1] [-inf]",
            ),
            ("1 2 3\n4", "i64[4] [1.0, 2.0, 3.0, 4.0]"),
        ] {
            assert_eq!(read(text).unwrap(), right);
        }
    }

    #[test]
    fn what_is_not_a_whole_array_is_refused() {
        for (text, cause) in [
            ("[1 2\n ... 9]", "line 2, elements are left out"),
            ("[[1 2] [3]]", "differ in length"),
            ("[[1 2] 3]", "differ in length"),
            ("[1 [2]]", "differ in length"),
            ("[[1 2] [3", "cut short"),
            ("tensor([1, 2], dtype", "cut short"),
            ("1 2\n3 x", "line 2, `x` is no number"),
            ("hello", "no printed array"),
            ("n/a,1,2\n3,4,5", "line 1, `n/a` is no number"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
