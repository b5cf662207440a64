//! A PyTorch model as a case, with its weights in safetensors.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::Project;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;
use twinsor_cases as cases;
use twinsor_core::arrays::safetensors;
use twinsor_core::diagnostic::{Diagnostic, Diagnostics, Notify, Result};
use twinsor_core::files::{Staged, write_atomically};
use twinsor_core::text::shown;
use twinsor_protocol::{DType, Tensor};

use super::python::Importer;
use super::source::{Example, ModelSource};

#[derive(Deserialize)]
struct ExportedModel {
    run: Vec<ExportedStep>,
    tensors: Vec<ExportedTensor>,
}

#[derive(Deserialize)]
struct ExportedStep {
    text: String,
    layer: String,
    results: Vec<String>,
}

#[derive(Deserialize)]
struct ExportedTensor {
    name: String,
    key: String,
    dtype: DType,
    shape: Vec<usize>,
}

pub struct ImportedModel {
    pub case_file: PathBuf,
    pub steps: usize,
    pub data_file: PathBuf,
    pub tensors: usize,
    pub bytes: usize,
}

/// With `force`, files are replaced.
pub fn import_model(
    source: &str,
    example: &Example,
    out: Option<PathBuf>,
    force: bool,
    notify: Notify,
) -> std::result::Result<ImportedModel, Diagnostics> {
    let project = Project::open(notify)?;
    let source = ModelSource::parse(source)?;
    let default = || {
        let folder = project.imported().join(crate::project::MODELS);
        folder.join(format!("{}{}.toml", source.name(), example.suffix()))
    };
    let ignore = out.is_none().then(|| default().with_file_name(".gitignore"));
    let case_file = out.unwrap_or_else(default);
    let data_file = case_file.with_extension("safetensors");
    let check = || check_free([&case_file, &data_file], force);
    check()?;

    let scratch =
        tempfile::tempdir().map_err(|e| Diagnostic::io("write to", &std::env::temp_dir(), e))?;
    let mut request = json!(source);
    request["options"] = json!(example);
    request["scratch"] = json!(scratch.path().to_string_lossy());
    let mut importer = Importer::start(&project, "model", &request)?;
    let model: ExportedModel = importer.receive()?;
    let origin = source.origin();
    let data_name = data_file.file_name().unwrap_or_default().to_string_lossy();
    let text = model.text(&origin, &importer.torch.version, &data_name);
    drop(importer);

    // Nothing is written, and so nothing replaced, unless the case loads.
    let data = model.data(scratch.path())?;
    write_atomically(&scratch.path().join(&*data_name), &data)?;
    let (trial, mut errors) = (scratch.path().join("model.toml"), Diagnostics::default());
    cases::parse(&trial.to_string_lossy(), text.clone(), &project.config.sweeps, &mut errors);
    if errors.has_errors() {
        errors.push(Diagnostic::new(format!("{origin} makes a call that a case cannot make")));
        return Err(errors);
    }
    check()?;
    if let Some(ignore) = ignore.filter(|file| file.symlink_metadata().is_err()) {
        write_atomically(&ignore, b"# `twinsor import model` makes these files.\n*\n")?;
    }
    // Neither file is of use without the other.
    let both = [Staged::new(&data_file, &data)?, Staged::new(&case_file, text.as_bytes())?];
    both.into_iter().try_for_each(Staged::replace)?;
    let (steps, tensors, bytes) = (model.run.len(), model.tensors.len(), data.len());
    Ok(ImportedModel { case_file, steps, data_file, tensors, bytes })
}

fn check_free(files: [&Path; 2], force: bool) -> Result<()> {
    if files[0].extension().is_none_or(|ending| ending != "toml") {
        let error = Diagnostic::new(format!("{} does not end in .toml", shown(files[0])));
        return Err(error.help("--out names the case file, as in --out cases/mine.toml"));
    }
    match files.into_iter().find(|file| file.is_dir() || !force && file.symlink_metadata().is_ok())
    {
        Some(file) => Err(Diagnostic::new(format!("{} exists already", shown(file)))
            .help("choose another place with --out, or replace a file with --force")),
        None => Ok(()),
    }
}

impl ExportedModel {
    fn layers(&self) -> IndexMap<&str, Vec<String>> {
        let mut layers = IndexMap::<_, Vec<_>>::new();
        for line in self.run.iter().filter(|line| !line.layer.is_empty()) {
            layers.entry(line.layer.as_str()).or_default().extend(line.results.clone());
        }
        layers
    }

    fn text(&self, origin: &str, torch: &str, data_file: &str) -> String {
        let text = |text: &str| json!(text).to_string();
        let description = text(&format!("{origin}, as PyTorch {torch} exports it"));
        let mut lines = vec![format!("description = {description}"), "alone = true".into()];
        lines.push("run = '''".into());
        lines.extend(self.run.iter().map(|line| line.text.clone()));
        lines.push("'''\n\n[layers]".into());
        for (path, names) in self.layers() {
            let names: Vec<_> = names.iter().map(|name| text(name)).collect();
            lines.push(format!("{} = [{}]", text(path), names.join(", ")));
        }
        lines.push("\n[inputs]".into());
        for ExportedTensor { name, key, shape, .. } in &self.tensors {
            let (file, key) = (text(data_file), text(key));
            lines.push(format!("{name} = {{ file = {file}, key = {key}, shape = {shape:?} }}"));
        }
        lines.join("\n") + "\n"
    }

    /// The safetensors file, from the bytes that the importer left in `scratch`.
    fn data(&self, scratch: &Path) -> Result<Vec<u8>> {
        let mut tensors = Vec::new();
        for (at, ExportedTensor { key, dtype, shape, .. }) in self.tensors.iter().enumerate() {
            let path = scratch.join(at.to_string());
            let data = fs::read(&path).map_err(|cause| Diagnostic::io("read", &path, cause))?;
            tensors.push((key, Tensor { dtype: *dtype, shape: shape.clone(), data }));
        }
        let tensors = tensors.iter().map(|(key, tensor)| (*key, tensor));
        safetensors::write(tensors, ("format", "pt".into()))
            .map_err(|cause| Diagnostic::new(format!("cannot store the weights: {cause}")))
    }
}
