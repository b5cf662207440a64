set positional-arguments

# Everything uses the release profile, so that tch's C++ is compiled once.
cargo_flags := "--release --locked $(cat .cargo/packages)"
python := '"$(cat .cargo/python)"'
# The Python that can import twinsor_tensor.
module_python := '"$(cat .cargo/module-python)"'

[private]
default:
    @{{ quote(just_executable()) }} --justfile {{ quote(justfile()) }} --list --unsorted

# Compare the runners with PyTorch. Takes the arguments of `twinsor verify`.
verify *args: build
    @target/release/twinsor verify "$@"

# Time the runners beside PyTorch, by default on benches/. Takes the arguments of `twinsor bench`.
bench *args: build
    @target/release/twinsor bench "$@"

# Time training with twinsor_tensor beside PyTorch, and watch its memory. See --help.
bench-training *args: build test-packages
    @{{ module_python }} runners/python/bench.py "$@"

# Run any other command of the harness, such as `just twinsor new tanh`.
twinsor *args: build
    @target/release/twinsor "$@"

# Provide PyTorch and a Vulkan driver.
setup:
    @python3 scripts/setup.py

# Build the harness and the runners in target/release/, and twinsor_tensor for .venv/.
build: setup
    @cargo build {{ cargo_flags }}
    @ln -sfn ../../runners/pytorch/python/twinsor_oracle target/release/twinsor_oracle

# Run the tests. With arguments, only cargo's.
test *args: build test-packages
    cargo test {{ cargo_flags }} "$@"
    @test $# -gt 0 || {{ module_python }} -m pytest

# Run the tests of twinsor_tensor. Takes the arguments of pytest.
pytest *args: build test-packages
    @{{ module_python }} -m pytest "$@"

[private]
test-packages:
    @python3 scripts/setup.py --tests

# Check formatting, lints and types.
lint: setup lint-tools
    cargo fmt --all --check
    cargo clippy {{ cargo_flags }} --all-targets -- -D warnings
    .tools/bin/ruff format --check
    .tools/bin/ruff check
    .tools/bin/mypy --python-executable {{ python }}

# Format the code.
fmt: lint-tools
    cargo fmt --all
    .tools/bin/ruff format

[private]
lint-tools:
    @test -x .tools/bin/ruff -a -x .tools/bin/mypy || scripts/install-tools ruff mypy

# Make bundle/, which verifies on a GPU machine that has no Rust.
bundle: build
    @scripts/bundle

# Dump the ATen schemas of the pinned PyTorch into the harness.
schemas: setup
    @mkdir -p target
    {{ python }} scripts/dump_schemas.py > target/schemas.txt
    mv target/schemas.txt harness/src/aten/generated/

# Run the suite against subtly wrong and soundly different kernels; --quick takes one in six.
mutants *args: build
    @PYTHONPATH=runners/pytorch/python {{ python }} -m mutants "$@"
