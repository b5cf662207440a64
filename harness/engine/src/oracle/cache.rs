//! The golden tree as a cache in front of the oracle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use twinsor_core::answer::{Cause, Fault};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::files::{Staged, check_below, write_below};
use twinsor_core::golden::{Golden, GoldenFile, GoldenRecord};
use twinsor_core::program::Program;
use twinsor_core::text::shown;
use twinsor_protocol::DType;

use super::driver::{GoldenResult, Oracle, Wanted, arithmetics, generate, with_prepared};
use super::imports;
use super::pieces::{self, LargeModel, on_disk};
use crate::parallel::lock;
use crate::run::Runner;
use crate::tree;

#[expect(clippy::large_enum_variant, reason = "there is one for each case that is running")]
pub enum Found {
    Whole(Program, Golden),
    InPieces(LargeModel),
}

pub type FoundResult = std::result::Result<Found, Fault>;

impl Found {
    /// With all its tensors in memory.
    pub fn whole(self) -> GoldenResult {
        match self {
            Self::Whole(program, golden) => Ok((program, golden)),
            Self::InPieces(model) => model.whole(),
        }
    }
}

pub struct GoldenCache {
    pub tree: PathBuf,
    /// `None` when the tree is frozen.
    pub oracle: Option<Oracle>,
    /// Whether even a fresh golden is made again.
    force: bool,
    generated: AtomicUsize,
    made_by: Mutex<BTreeSet<String>>,
}

impl GoldenCache {
    pub fn new(tree: PathBuf, oracle: Option<Oracle>, force: bool) -> Self {
        Self { tree, oracle, force, generated: 0.into(), made_by: Mutex::default() }
    }

    /// How many goldens were made so far.
    pub fn generated(&self) -> usize {
        self.generated.load(Ordering::Relaxed)
    }

    /// The versions of PyTorch that made the stored goldens that were used so far.
    pub fn made_by(&self) -> Vec<String> {
        lock(&self.made_by).iter().cloned().collect()
    }

    /// A golden with further budgets, which is not stored. `None` if the tree is frozen.
    pub fn with_more(
        &self,
        case: &Case,
        wanted: Wanted,
        process: &mut Option<Runner>,
    ) -> Result<Option<GoldenResult>> {
        let Some(oracle) = &self.oracle else { return Ok(None) };
        let (program, record) = (Program::unresolved(case), GoldenRecord::default());
        Ok(Some(generate(oracle.started(process)?, case, program, record, wanted)))
    }

    pub fn store(&self, golden: &Golden) -> Result<()> {
        let path = tree::path(&self.tree, &golden.record.case);
        let bytes = golden.to_bytes().map_err(|cause| Diagnostic::io("write", &path, cause))?;
        write_below(&self.tree, &path, &bytes)
    }

    /// The golden of `case` with the budgets that are `wanted`, from the tree if it is fresh there.
    /// `process` is the caller's own oracle, started here when first needed.
    pub fn get(
        &self,
        case: &Case,
        wanted: Wanted,
        process: &mut Option<Runner>,
    ) -> Result<GoldenResult> {
        Ok(self.find(case, wanted, process)?.and_then(Found::whole))
    }

    /// The same, but a large model's tensors stay on disk.
    pub fn find(
        &self,
        case: &Case,
        wanted: Wanted,
        process: &mut Option<Runner>,
    ) -> Result<FoundResult> {
        let whole =
            |made: GoldenResult| made.map(|(program, golden)| Found::Whole(program, golden));
        let Some(outline) = Program::outline(case) else {
            return self.in_memory(case, wanted, process).map(whole);
        };
        let content = match Golden::content_of_model(case) {
            Ok(content) => content,
            Err(cause) => return Ok(Err(on_disk(cause))),
        };
        let path = tree::path(&self.tree, &case.id);
        let large = |program, golden| {
            let model =
                LargeModel { case: case.clone(), program, golden, folder: self.tree.clone() };
            if model.has_pieces() { Ok(Found::InPieces(model)) } else { whole(model.whole()) }
        };
        let stale = match GoldenFile::open(&path) {
            Err(cause) => Stale::unread(&cause),
            Ok(mut golden) => {
                let GoldenFile { record, file } = &mut golden;
                let stored = record.outputs.iter().filter_map(|name| file.tensors.get(name));
                let dtypes = stored.map(|one| one.dtype).collect();
                match self.check(case, &outline, &content, wanted, record, &dtypes) {
                    Ok(()) => return Ok(large(outline.resolve(case, &record.trace), golden)),
                    Err(stale) => stale,
                }
            }
        };
        let Some(oracle) = &self.oracle else { return Ok(Err(stale.while_frozen(&path))) };
        tree::check_replaceable(&path)?;
        let (runner, record) = (oracle.started(process)?, stale.renewed(case, content, oracle));
        match pieces::generate(runner, case, outline, record.clone(), wanted, &self.tree) {
            Ok(None) => {
                self.make(runner, case, Program::unresolved(case), record, wanted).map(whole)
            }
            Ok(Some((program, golden))) => {
                check_below(&self.tree, &path)?;
                Staged::filled_by(&path, |file| golden.write(file))?.replace()?;
                self.generated.fetch_add(1, Ordering::Relaxed);
                Ok(large(program, golden))
            }
            Err(fault) => Ok(Err(fault)),
        }
    }

    fn in_memory(
        &self,
        case: &Case,
        wanted: Wanted,
        process: &mut Option<Runner>,
    ) -> Result<GoldenResult> {
        let (program, path) = (Program::unresolved(case), tree::path(&self.tree, &case.id));
        let content = Golden::content(case, &program);
        let stored =
            fs::read(&path).and_then(|bytes| Golden::from_bytes(&bytes).map_err(io::Error::other));
        let stale = match stored {
            Err(cause) => Stale::unread(&cause),
            Ok(mut golden) => {
                let Golden { record, tensors } = &mut golden;
                let dtypes = record.outputs.iter().map(|name| tensors[name].dtype).collect();
                match self.check(case, &program, &content, wanted, record, &dtypes) {
                    Ok(()) => {
                        let program = with_prepared(case, program, &golden);
                        return Ok(program.map(|own| (golden.resolve(own, case), golden)));
                    }
                    Err(stale) => stale,
                }
            }
        };
        let Some(oracle) = &self.oracle else { return Ok(Err(stale.while_frozen(&path))) };
        tree::check_replaceable(&path)?;
        let record = stale.renewed(case, content, oracle);
        self.make(oracle.started(process)?, case, program, record, wanted)
    }

    /// Takes a stored `record`, whose outputs have `dtypes`, into use if it is fresh.
    fn check(
        &self,
        case: &Case,
        program: &Program,
        content: &str,
        wanted: Wanted,
        record: &mut GoldenRecord,
        dtypes: &BTreeSet<DType>,
    ) -> std::result::Result<(), Stale> {
        if let Some(path) = imports::changed(case, &record.imports, self.oracle.is_none()) {
            return Err(Stale::new(format!("{path}, which a reference reads, has changed since")));
        }
        if record.content != content {
            let what = if case.custom.is_empty() { "" } else { " or a reference" };
            return Err(Stale::new(format!("the case{what} has changed since")));
        }
        // Format 1 has budgets for TF32 even where it has no bearing.
        let has = |name: &String| {
            [name, &format!("tf32+{name}")].iter().any(|own| record.arithmetics.contains(*own))
        };
        if self.force
            || !arithmetics(wanted, program, &record.trace, dtypes).iter().all(has)
            || self.oracle.as_ref().is_some_and(|oracle| {
                oracle.provenance != record.provenance
                    || case.inconclusive != record.inconclusive
                    || case.is_never_alone() != record.never_alone
            })
        {
            let cause = "it has no budgets for these precision settings".into();
            return Err(Stale { cause, arithmetics: record.arithmetics.clone() });
        }
        lock(&self.made_by).insert(record.provenance.torch.clone());
        record.inconclusive = case.inconclusive.clone();
        Ok(())
    }

    fn make(
        &self,
        oracle: &mut Runner,
        case: &Case,
        program: Program,
        record: GoldenRecord,
        wanted: Wanted,
    ) -> Result<GoldenResult> {
        let made = generate(oracle, case, program, record, wanted);
        if let Ok((_, golden)) = &made {
            self.store(golden)?;
            self.generated.fetch_add(1, Ordering::Relaxed);
        }
        Ok(made)
    }
}

/// Why the stored golden will not do.
struct Stale {
    cause: String,
    /// Those that it has budgets for, which the next keeps.
    arithmetics: BTreeSet<String>,
}

impl Stale {
    fn new(cause: String) -> Self {
        Self { cause, arithmetics: BTreeSet::new() }
    }

    fn unread(cause: &io::Error) -> Self {
        let is_absent = cause.kind() == io::ErrorKind::NotFound;
        Self::new(if is_absent { "it does not exist".into() } else { cause.to_string() })
    }

    fn while_frozen(&self, path: &Path) -> Fault {
        let message = format!(
            "cannot use {}: {}; --frozen forbids making it, so run `twinsor generate`",
            shown(path),
            self.cause
        );
        Fault::new(Cause::Error, message)
    }

    /// The start of the next one's record.
    fn renewed(self, case: &Case, content: String, oracle: &Oracle) -> GoldenRecord {
        GoldenRecord {
            case: case.id.clone(),
            content,
            provenance: oracle.provenance.clone(),
            arithmetics: self.arithmetics.into_iter().chain([String::new()]).collect(),
            inconclusive: case.inconclusive.clone(),
            never_alone: case.is_never_alone(),
            ..GoldenRecord::default()
        }
    }
}
