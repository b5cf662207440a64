//! The golden tree as a cache in front of the oracle.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use twinsor_core::answer::{Cause, Fault};
use twinsor_core::case::Case;
use twinsor_core::diagnostic::{Diagnostic, Result};
use twinsor_core::files::write_below;
use twinsor_core::golden::{Golden, GoldenRecord};
use twinsor_core::program::Program;
use twinsor_core::text::shown;

use super::driver::{GoldenResult, Oracle, Wanted, arithmetics, generate, with_prepared};
use super::imports;
use crate::parallel::lock;
use crate::run::Runner;
use crate::tree;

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
        let (program, path) = (Program::unresolved(case), tree::path(&self.tree, &case.id));
        let content = Golden::content(case, &program);
        let stored = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err("it does not exist".into())
            }
            bytes => bytes
                .map_err(|error| error.to_string())
                .and_then(|bytes| Golden::from_bytes(&bytes)),
        };
        let is_frozen = self.oracle.is_none();
        let stored = stored.and_then(|golden| {
            match imports::changed(case, &golden.record.imports, is_frozen) {
                Some(path) => Err(format!("{path}, which a reference reads, has changed since")),
                None => Ok(golden),
            }
        });
        let has_budgets = stored.as_ref().is_ok_and(|Golden { record, tensors }| {
            let dtypes = record.outputs.iter().map(|name| tensors[name].dtype).collect();
            // Format 1 has budgets for TF32 even where it has no bearing.
            let has = |name: &String| {
                [name, &format!("tf32+{name}")].iter().any(|own| record.arithmetics.contains(*own))
            };
            arithmetics(wanted, &program, &record.trace, &dtypes).iter().all(has)
        });
        let mut arithmetics = BTreeSet::from([String::new()]);
        let stale = match stored {
            Err(cause) => cause,
            Ok(Golden { record, .. }) if record.content != content => {
                let what = if case.custom.is_empty() { "" } else { " or a reference" };
                format!("the case{what} has changed since")
            }
            Ok(Golden { record, .. })
                if self.force
                    || !has_budgets
                    || self.oracle.as_ref().is_some_and(|oracle| {
                        oracle.provenance != record.provenance
                            || case.inconclusive != record.inconclusive
                            || case.is_never_alone() != record.never_alone
                    }) =>
            {
                arithmetics.extend(record.arithmetics);
                "it has no budgets for these precision settings".into()
            }
            Ok(mut golden) => {
                lock(&self.made_by).insert(golden.record.provenance.torch.clone());
                golden.record.inconclusive = case.inconclusive.clone();
                let program = with_prepared(case, program, &golden);
                return Ok(program.map(|own| (golden.resolve(own, case), golden)));
            }
        };
        let Some(oracle) = &self.oracle else {
            let message = format!(
                "cannot use {}: {stale}; --frozen forbids making it, so run `twinsor generate`",
                shown(&path)
            );
            return Ok(Err(Fault::new(Cause::Error, message)));
        };
        tree::check_replaceable(&path)?;
        let runner = oracle.started(process)?;
        let record = GoldenRecord {
            case: case.id.clone(),
            content,
            provenance: oracle.provenance.clone(),
            arithmetics,
            inconclusive: case.inconclusive.clone(),
            never_alone: case.is_never_alone(),
            ..GoldenRecord::default()
        };
        let made = generate(runner, case, program, record, wanted);
        if let Ok((_, golden)) = &made {
            self.store(golden)?;
            self.generated.fetch_add(1, Ordering::Relaxed);
        }
        Ok(made)
    }
}
