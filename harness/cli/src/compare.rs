//! `twinsor compare`.

use std::path::PathBuf;

use twinsor_core::tolerance::Settings;
use twinsor_engine::compare::{CompareOptions, compare_model, compare_pairs};
use twinsor_engine::project::{Adapter, Paths, Pattern};
use twinsor_report::{Terminal, print_notice, say};

use crate::args::{Exit, ToleranceArgs, parse_amount};
use crate::report::ReportArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or file of right results; or alone, the name of a pair in twinsor.toml [default: every pair]
    golden: Option<PathBuf>,
    /// The folder or file to check against it
    current: Option<PathBuf>,
    /// Hold a folder of a port's npy files against a model; GOLDEN is then its case or its golden
    #[arg(long, value_name = "FILE", requires_all = ["golden", "current"])]
    #[arg(conflicts_with_all = ["ignore", "soft", "adapter", "pixels"])]
    map: Option<PathBuf>,
    /// Leave out the paths that match this, as in .gitignore
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    ignore: Vec<Pattern>,
    /// Only warn about the paths that match this
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    soft: Vec<Pattern>,
    /// Read the paths that match with this adapter, such as text or bytes, or as raw elements, such as f32[2,3]
    #[arg(long, value_name = "PATTERN=NAME", value_parser = parse_adapter)]
    adapter: Vec<(Pattern, Adapter)>,
    /// Do not run a pair's golden_command; with --map, never start the oracle
    #[arg(long)]
    frozen: bool,
    #[command(flatten)]
    reporting: ReportArgs,
    #[command(flatten)]
    fixed: ToleranceArgs,
    /// The share of an image's pixels that may differ, from 0 to 1
    #[arg(long, value_name = "X", value_parser = parse_share, help_heading = "Tolerance")]
    pixels: Option<f64>,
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
    let mut terminal = Terminal::new(0, args.reporting.json);
    let (publisher, record) = match (&args.map, &options.golden, &options.current) {
        (Some(map), Some(model), Some(folder)) => {
            compare_model([map, model, folder], &options, print_notice, |outcome| {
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
