//! Twinsor's harness. Data flows from `case` through `run`, `tree` and `judge` to `report`;
//! `verify`, `bench` and `compare` drive that, and `cli` drives them.

mod arrays;
mod aten;
mod bench;
mod case;
mod cli;
mod compare;
mod doc;
mod element;
mod files;
mod install;
mod judge;
mod project;
mod report;
mod run;
mod search;
mod text;
mod tolerance;
mod tree;
mod verify;

fn main() -> std::process::ExitCode {
    cli::main()
}
