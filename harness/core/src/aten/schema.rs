//! Schemas in PyTorch's syntax: `sum.dim_IntList(Tensor self, int[1]? dim, ...) -> Tensor`.

use twinsor_protocol::Arg;

#[derive(Debug)]
pub struct Schema {
    pub text: &'static str,
    pub op: &'static str,
    /// `default` if it has no name.
    pub overload: &'static str,
    pub params: Vec<Param>,
    pub returns: Vec<Returned>,
    /// One for each of `returns`.
    pub results: Vec<Declared>,
    /// Some of those that PyTorch gives it, with a blank between them.
    pub tags: &'static str,
}

/// What a schema says of one result.
#[derive(Debug)]
pub struct Declared {
    pub name: Option<&'static str>,
    pub ty: Type,
    /// The parameter whose storage it shares.
    pub alias: Option<&'static str>,
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub ty: Type,
    pub default: Option<Arg>,
    pub keyword_only: bool,
    pub is_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub is_optional: bool,
    pub list: Option<List>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct List {
    /// How often a single value is repeated to make the list.
    pub length: Option<usize>,
    pub has_optional_items: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tensor,
    Int,
    Float,
    Bool,
    Scalar,
    Str,
    DType,
    MemoryFormat,
    /// A device, layout, generator or the like. It travels as null.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Returned {
    One,
    List,
}

impl Schema {
    pub fn has_out_argument(&self) -> bool {
        self.outs().next().is_some()
    }

    /// The parameters that Python's `out=` stands for.
    pub fn outs(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| param.keyword_only && param.is_written)
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.split(' ').any(|own| own == tag)
    }

    /// Whether its one result may share an operand's storage.
    pub fn returns_view(&self) -> bool {
        self.text.contains("-> Tensor(a)")
    }
}
