//! Reports: from the outcomes of a run to what is stored of it, what it means, and how it is shown.
//!
//! `record` is all that is stored. `analysis` is made from that alone, and each `format` from the
//! analysis, so the reports come out the same after a run, a merge of shards, or `twinsor report`.

mod analysis;
mod conclusion;
mod folder;
mod format;
mod grouping;
pub mod notation;
pub mod owned;
pub mod phrases;
mod print;
mod record;
pub mod symptom;

pub use analysis::Analysis;
pub use analysis::caveats::COMMAND_LINE;
pub use conclusion::{Conclusion, Contribution, is_compared};
pub use folder::ReportFolder;
pub use format::coverage::{Column, Coverage};
pub use format::failure::explain;
pub use format::github::annotations;
pub use format::missing::{Offer, Standing};
pub use format::terminal::{Terminal, last_line, progress_bar, warn};
pub use format::timings;
pub use grouping::EXIT;
pub use print::{print_notice, print_whole};
pub use record::anonymiser::Anonymiser;
pub use record::baseline::Baseline;
pub use record::details::{Detail, Details, Facts, Images};
pub use record::layers::LayerErrors;
pub use record::listing::Listing;
pub use record::merge::merge;
pub use record::preview::TensorPreview;
pub use record::run::{Collector, RunRecord};
pub use record::summary::{Matched, RunnerInfo, Shard, Summary};
pub use record::totals::Totals;
