//! `twinsor import`.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::DecimalBytes;
use twinsor_core::diagnostic::Diagnostic;
use twinsor_core::text::{aligned, counted, quoted, shown};
use twinsor_engine::import::{
    Example, ImportedModel, ImportedSamples, import_model, import_opinfo,
};
use twinsor_report::phrases::abridged;
use twinsor_report::{print_notice, progress_bar, say};

use crate::args::Exit;

/// Entries that are named as examples of a reason.
const EXAMPLES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    /// Write the samples of PyTorch's own op tests as cases in imported/opinfo/
    Opinfo(OpinfoArgs),
    /// Write a PyTorch model as a case, with its weights in safetensors
    Model(ModelArgs),
}

#[derive(clap::Args)]
struct OpinfoArgs {
    /// Only this ATen op, or this entry of OpInfo, such as `nn.functional.conv2d`
    #[arg(long = "op", value_name = "NAME")]
    ops: Vec<String>,
}

#[derive(clap::Args)]
struct ModelArgs {
    /// A Hugging Face model's name or folder, a FILE.pt2 of torch.export.save, or a FILE.py:FUNCTION
    /// that returns a module and example inputs. The last two are code, and run with your rights
    #[arg(value_name = "MODEL")]
    source: String,
    /// The dtype to load a Hugging Face model in [default: f32]
    #[arg(long, value_parser = ["f32", "bf16", "f16", "f64"])]
    dtype: Option<String>,
    /// The text that it gets [default: a few sentences of ours]
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Cut or repeat the prompt to this many tokens [default: 16, or all of --prompt]
    #[arg(long, value_name = "N")]
    tokens: Option<NonZero<u32>>,
    /// Import the step after the prompt: one more token, with the prompt's cache as inputs
    #[arg(long)]
    decode: bool,
    /// The case file; its tensors go beside it [default: imported/models/NAME.toml]
    #[arg(long, value_name = "FILE.toml")]
    out: Option<PathBuf>,
    /// Replace those two files if they exist
    #[arg(long)]
    force: bool,
}

pub fn run(Args { source }: Args) -> Exit {
    match source {
        Source::Opinfo(args) => opinfo(args),
        Source::Model(args) => model(args),
    }
}

fn model(ModelArgs { source, dtype, prompt, tokens, decode, out, force }: ModelArgs) -> Exit {
    let example = Example { dtype, prompt, tokens, decode };
    let ImportedModel { case_file, steps, data_file, tensors, bytes } =
        import_model(&source, &example, out, force, print_notice)?;
    say!("wrote {}: {}", shown(&case_file), counted(steps, "step"));
    let (tensors, size) = (counted(tensors, "tensor"), DecimalBytes(bytes as u64));
    say!("wrote {}: {tensors}, {size}", shown(&data_file));
    say!("to run it: twinsor verify {}", quoted(&shown(&case_file)));
    Ok(ExitCode::SUCCESS)
}

fn opinfo(OpinfoArgs { ops }: OpinfoArgs) -> Exit {
    let bar = progress_bar(0);
    let ImportedSamples { folder, cases, with_gradients, ops, left_out, skipped, warnings } =
        import_opinfo(&ops, print_notice, |name, all| {
            bar.set_length(all as u64);
            bar.set_message(name.to_owned());
            bar.inc(1);
        })?;
    bar.finish_and_clear();
    warnings.finish(print_notice)?;

    let (folder, ops) = (shown(&folder), counted(ops.len(), "ATen op"));
    say!("wrote {} of {ops} to {folder}, {with_gradients} with gradients", counted(cases, "case"));
    let samples = left_out.into_iter().map(|(reason, entries)| {
        let mut names: Vec<_> = entries.keys().cloned().collect();
        names.sort_by_key(|name| std::cmp::Reverse(entries[name]));
        (entries.values().sum(), reason, names)
    });
    print_reasons("sample", samples.collect());
    let ops = skipped.into_iter().map(|(reason, names)| (names.len(), reason, names));
    print_reasons("whole op", ops.collect());
    if cases == 0 {
        return Err(Diagnostic::new("nothing was imported").into());
    }
    say!("to run them: twinsor verify {}", quoted(&folder));
    Ok(ExitCode::SUCCESS)
}

/// Each row has a count, a reason, and the entries that it holds for.
fn print_reasons(noun: &str, mut rows: Vec<(usize, String, Vec<String>)>) {
    if rows.is_empty() {
        return;
    }
    rows.sort_by_key(|(count, ..)| std::cmp::Reverse(*count));
    say!("left out {}:", counted(rows.iter().map(|(count, ..)| count).sum(), noun));
    let cells = |(count, reason, names): (usize, String, Vec<String>)| {
        vec![format!("{count:>6}"), reason, abridged(names, EXAMPLES)]
    };
    for line in aligned(&rows.into_iter().map(cells).collect::<Vec<_>>()) {
        say!("{line}");
    }
}
