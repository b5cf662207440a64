//! The keys of `[runners.NAME]` that put one of PyTorch's own devices or compilers under test.

use std::path::Path;

use serde_json::json;
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::document::{Node, Table};

use crate::run::Launch;

/// The oracle reads it, as the fields of its `Backend`.
const VARIABLE: &str = "TWINSOR_TORCH_BACKEND";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TorchBackend {
    /// As `torch.device` takes it.
    device: Option<String>,
    /// A backend of `torch.compile`, by its name or as `module:function`.
    compile: Option<String>,
    /// The modules that register those.
    import: Vec<String>,
}

impl TorchBackend {
    pub fn parse(table: &Table, to: &mut Diagnostics) -> Self {
        let name = |node: &Node| match node.str()?.trim() {
            "" => Err(node.expected("a name")),
            name => Ok(name.to_owned()),
        };
        let names = |node: &Node| node.items().iter().map(name).collect();
        let device = |node: &Node| match name(node)? {
            index if index.parse::<usize>().is_ok() => Err(node
                .expected("a device of PyTorch's, such as \"cuda:1\"")
                .help("for an index, leave out the quotes")),
            device => Ok(device),
        };
        let named_device = table.get("device").filter(|node| node.as_str().is_some());
        let backend = Self {
            device: named_device.and_then(|node| to.keep(device(node))),
            compile: to.keep(table.read("compile", name)).flatten(),
            import: to.keep(table.read("import", names)).flatten().unwrap_or_default(),
        };
        if let Some(entry) = table.entry("command").filter(|_| backend.is_set()) {
            let error = entry.key_span.error(
                "`command` does not go with `compile`, `import` or the name of a device, which make \
                 PyTorch itself the runner",
            );
            to.push(
                error.help("remove either; a runner of your own takes its `device` as an index"),
            );
        }
        backend
    }

    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Tells PyTorch's runner. The modules may lie in `root`.
    pub fn apply(&self, launch: Launch, calls_kernels: bool, root: &Path) -> Launch {
        if !self.is_set() && !calls_kernels {
            return launch;
        }
        let Self { device, compile, import } = self;
        let settings = json!({
            "device": device, "compile": compile, "imports": import, "calls_kernels": calls_kernels,
        });
        Launch { folder: Some(root.into()), ..launch }.with(VARIABLE, settings.to_string())
    }
}
