//! `twinsor report` and `twinsor merge`, and the end that they share with every command that writes
//! reports.

use std::path::PathBuf;

use twinsor_core::text::{printable, shown};
use twinsor_engine::publish::{self, Published, Publisher, ReportOptions};
use twinsor_report::{RunRecord, Terminal, annotations, print_notice, print_whole, say};

use crate::args::Exit;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// The folder of the reports [default: reports/ in the project]
    #[arg(long, value_name = "FOLDER")]
    reports: Option<PathBuf>,
    /// Mark what has changed since the run that wrote this summary.json
    #[arg(long, value_name = "SUMMARY")]
    baseline: Option<PathBuf>,
    /// Exit with 1 only for what is worse than in the baseline
    #[arg(long, requires = "baseline")]
    regressions_only: bool,
    /// Print summary.json and nothing else on stdout
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// Each shard's folder of reports
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    reporting: ReportArgs,
}

pub fn run(reporting: ReportArgs) -> Exit {
    reporting.replay(publish::stored(&reporting.options(), print_notice)?)
}

pub fn merge(MergeArgs { shards, reporting }: MergeArgs) -> Exit {
    reporting.replay(publish::merged(&shards, &reporting.options(), print_notice)?)
}

impl ReportArgs {
    pub fn options(&self) -> ReportOptions {
        ReportOptions {
            folder: self.reports.clone(),
            baseline: self.baseline.clone(),
            regressions_only: self.regressions_only,
        }
    }

    /// For results that the terminal has not seen as they came.
    fn replay(&self, (publisher, record): (Publisher, RunRecord)) -> Exit {
        let mut terminal = Terminal::new(0, self.json);
        for case in record.summary.results.chunk_by(|a, b| a.case == b.case) {
            terminal.case(case.iter().map(|entry| &entry.outcome));
        }
        self.publish(&publisher, record, terminal)
    }

    pub fn publish(
        &self,
        publisher: &Publisher,
        mut record: RunRecord,
        mut terminal: Terminal,
    ) -> Exit {
        let Published { analysis, summary, root, page, is_optional } =
            publisher.publish(&mut record)?;
        terminal.clear();
        if let (Err(error), true) = (&page, is_optional) {
            eprintln!("{}", error.clone().warning());
        }
        for line in annotations(&analysis, root) {
            if self.json { eprintln!("{line}") } else { say!("{line}") }
        }
        terminal
            .finish(&analysis, page.as_ref().ok().map(|page| printable(&shown(page)).into_owned()));
        if !is_optional {
            page?;
        }
        if self.json {
            print_whole(&summary)?;
        }
        analysis.conclusion.exit("compared")
    }
}
