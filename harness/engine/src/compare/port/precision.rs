//! The words with which a port declares its arithmetic. `twinsor_port.precision` has their meaning.

use twinsor_core::diagnostic::closest;
use twinsor_core::tolerance::Tolerance;
use twinsor_dumps::Dump;
use twinsor_protocol::DType;

const FLOATS: [&str; 5] = ["f64", "f32", "tf32", "f16", "bf16"];
const BLOCKS: [&str; 10] =
    ["q8_0", "q6_k", "q5_k", "q5_1", "q5_0", "q4_k", "q4_1", "q4_0", "q3_k", "q2_k"];
const SCHEMES: [&str; 9] =
    ["int8", "int6", "int5", "int4", "int3", "int2", "fp8", "act-int8", "act-fp8"];

const HELP: &str = "expected f32, tf32, f16 or bf16; int8, int4 or fp8, perhaps with `:GROUP` or \
                    `:tensor`; act-int8 or act-fp8; ggml, or one of its types such as q8_0";

/// The words that one value of `--precision` stands for, with commas between them.
pub fn parse(text: &str) -> Result<String, String> {
    let text = text.trim().to_lowercase();
    let (name, group) = text.split_once(':').map_or((&text[..], None), |(a, b)| (a, Some(b)));
    let name = match (name, DType::parse(name)) {
        ("w8a8", _) if group.is_none() => return Ok("int8,act-int8".into()),
        (_, Some(DType::I8)) => "int8",
        (_, Some(DType::F8E4M3FN)) => "fp8",
        (_, Some(dtype)) if FLOATS.contains(&dtype.name()) => dtype.name(),
        _ => name.strip_suffix("_m").or(name.strip_suffix("_s")).unwrap_or(name),
    };
    let is_group = |size: &str| size == "tensor" || size.parse::<u32>().is_ok_and(|own| own > 1);
    match group {
        None if [&FLOATS[..], &BLOCKS, &SCHEMES, &["ggml"]].concat().contains(&name) => {
            Ok(name.into())
        }
        Some(size) if SCHEMES.contains(&name) && is_group(size) => Ok(format!("{name}:{size}")),
        _ => match closest(name, [&FLOATS[..], &BLOCKS, &SCHEMES].concat()) {
            Some(near) if near != name => Err(format!("did you mean `{near}`? {HELP}")),
            _ => Err(HELP.into()),
        },
    }
}

/// What `compute` in a tolerance says.
pub fn of_tolerance(tolerance: &Tolerance) -> Option<&str> {
    match tolerance.arithmetic.split('+').next()? {
        "q8" => Some("act-int8:256"),
        name => FLOATS.contains(&name).then_some(name),
    }
}

/// What a GGUF file says of the port that runs it: ggml takes activations in the weights' form.
pub fn of_weights(weights: &Dump) -> Vec<&'static str> {
    if weights.adapter != "gguf" {
        return Vec::new();
    }
    let has = |test: fn(&str) -> bool| weights.tensors.values().any(|own| test(&own.stored));
    let mut words = vec!["ggml"];
    words.extend(has(|own| own.eq_ignore_ascii_case("bf16")).then_some("bf16"));
    if has(|own| own.ends_with("_K") || own.starts_with("IQ") || own.starts_with("TQ")) {
        words.push("act-int8:256");
    } else if has(|own| own.starts_with('Q') || own.ends_with("FP4")) {
        words.push("act-int8:32");
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_understood() {
        let usual = [("BFloat16", "bf16"), ("half", "f16"), ("Q4_K_M", "q4_k"), ("int8", "int8")];
        for (typed, word) in usual.into_iter().chain([("int4:128", "int4:128")]) {
            assert_eq!(parse(typed).as_deref(), Ok(word));
        }
        for typed in ["", "int7", "int4:0", "int4:", "f16:32", "i64"] {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }
}
