//! `twinsor compare`.

use std::path::PathBuf;

use twinsor_core::tolerance::Settings;
use twinsor_engine::compare::{
    CompareOptions, PortOptions, compare_model, compare_pairs, is_model, parse_precision,
};
use twinsor_engine::project::{Adapter, Paths, Pattern};
use twinsor_report::{Terminal, print_notice, say};

use crate::args::{Exit, ToleranceArgs, parse_amount};
use crate::report::ReportArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or file of right results, or a model's case; or alone, the name of a pair in twinsor.toml [default: every pair]
    golden: Option<PathBuf>,
    /// The folder or file to check against it, such as a port's dumps
    current: Option<PathBuf>,
    /// Leave out the paths that match this, as in .gitignore
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    ignore: Vec<Pattern>,
    /// Only warn about the paths that match this
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    soft: Vec<Pattern>,
    /// Read the paths that match with this adapter, such as text or bytes, or as raw elements, such as f32[2,3]
    #[arg(long, value_name = "PATTERN=NAME", value_parser = parse_adapter)]
    adapter: Vec<(Pattern, Adapter)>,
    /// Do not run a pair's golden_command; for a model, go by its stored golden
    #[arg(long)]
    frozen: bool,
    #[command(flatten)]
    port: PortArgs,
    #[command(flatten)]
    reporting: ReportArgs,
    #[command(flatten)]
    fixed: ToleranceArgs,
    /// The share of an image's pixels that may differ, from 0 to 1
    #[arg(long, value_name = "X", value_parser = parse_share, help_heading = "Tolerance")]
    pixels: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A model and a port's dumps")]
#[group(requires_all = ["golden", "current"], conflicts_with_all = ["soft", "pixels"])]
struct PortArgs {
    /// Which dump is which layer [default: pair them by their values]
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Write the pairs to this new file, to edit and pass to --map
    #[arg(long, value_name = "FILE")]
    write_map: Option<PathBuf>,
    /// The port's own weights, in GGUF or safetensors: check them, and judge the dumps by them
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// What the port computes in or is quantised to, such as bf16, int8, int4:128 or q8_0 [default: what its dumps hold]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_precision)]
    precision: Vec<String>,
    /// The last layer that the dumps must reach [default: the model's outputs]
    #[arg(long, value_name = "LAYER")]
    up_to: Option<String>,
}

fn parse_pattern(text: &str) -> Result<Pattern, String> {
    Pattern::new(text, "the command line")
}

fn parse_adapter(text: &str) -> Result<(Pattern, Adapter), String> {
    let (pattern, name) =
        text.rsplit_once('=').ok_or("expected PATTERN=NAME, as in '*.dump=text'")?;
    Ok((parse_pattern(pattern)?, Adapter::parse(name)?))
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    parse_amount(text).ok().filter(|share| *share <= 1.0).ok_or("expected a share from 0 to 1")
}

pub fn run(args: Args) -> Exit {
    let options = CompareOptions {
        golden: args.golden,
        current: args.current,
        paths: Paths { ignore: args.ignore, soft: args.soft, adapters: args.adapter },
        tolerance: Settings { pixels: args.pixels, ..args.fixed.settings() },
        frozen: args.frozen,
        reports: args.reporting.options(),
    };
    let PortArgs { map, write_map, weights, precision, up_to } = args.port;
    let port = PortOptions { map, write_map, weights, precision, up_to };
    let mut terminal = Terminal::new(0, args.reporting.json);
    let (publisher, record) = match (&options.golden, &options.current) {
        (Some(model), Some(dumps)) if port != PortOptions::default() || is_model(model, dumps) => {
            compare_model([model, dumps], &options, &port, print_notice, |outcome| {
                terminal.case([outcome]);
                if !outcome.failed && !args.reporting.json {
                    say!("{}", outcome.message);
                }
            })
        }
        _ => compare_pairs(&options, print_notice, |outcome| terminal.case([outcome])),
    }?;
    args.reporting.publish(&publisher, record, terminal)
}
