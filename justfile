set positional-arguments

# Everything uses the release profile, so that tch's C++ is compiled once.
cargo_flags := "--release --locked $(cat .cargo/packages)"
python := '"$(cat .cargo/python)"'
# Rust that is in no crate of the workspace.
apart := "$(find runners/candle harness/fuzz -name '*.rs')"
# The Python that can import twinsor and twinsor_tensor.
module_python := '"$(cat .cargo/module-python)"'

[private]
default:
    @{{ quote(just_executable()) }} --justfile {{ quote(justfile()) }} --list --unsorted

# Compare the runners with PyTorch. Takes the arguments of `twinsor verify`.
[group('use')]
verify *args: build
    @target/release/twinsor verify "$@"

# Run any other command of the harness, such as `just twinsor new tanh`.
[group('use')]
twinsor *args: build
    @target/release/twinsor "$@"

# Time the runners beside PyTorch, by default on benches/. Takes the arguments of `twinsor bench`.
[group('use')]
bench *args: build
    @target/release/twinsor bench "$@"

# Make bundle/, which verifies on a GPU machine that has no Rust.
[group('use')]
bundle: build
    @tools/package/bundle

# Build the wheel `twinsor` in dist/. It needs no PyTorch.
[group('use')]
wheel:
    @test -x .tools/bin/maturin || tools/setup/install-tools maturin
    @.tools/bin/maturin build --interpreter .tools/bin/python --out dist

# Build the harness and the runners in target/release/, and twinsor and twinsor_tensor for .venv/.
[group('develop')]
build: setup
    @cargo build {{ cargo_flags }}

# Run the tests. With arguments, only cargo's.
[group('develop')]
test *args: build test-packages
    cargo test {{ cargo_flags }} "$@"
    @test $# -gt 0 || {{ module_python }} -m pytest -n 2 --dist loadfile

# Check generated files, formatting, lints and types.
[group('develop')]
lint: generated test-packages lint-tools
    @cmp target/schemas.txt harness/core/src/aten/generated/schemas.txt && \
        cmp target/overloads.rs runners/tch/src/generated/overloads.rs || \
        { echo 'generated files are out of date: run `just schemas`'; exit 1; }
    cargo fmt --all --check
    rustfmt --edition 2024 --check {{ apart }}
    cargo clippy {{ cargo_flags }} --all-targets -- -D warnings
    .tools/bin/ruff format --check
    .tools/bin/ruff check
    .tools/bin/mypy --python-executable {{ python }}

# Format the code.
[group('develop')]
fmt: lint-tools
    cargo fmt --all
    rustfmt --edition 2024 {{ apart }}
    .tools/bin/ruff format

# Verify the suite, and PyTorch's own samples of its ops.
[group('measure')]
verify-all *args: build test-packages
    @target/release/twinsor import opinfo
    @target/release/twinsor verify cases imported/opinfo "$@"

# Verify real models from Hugging Face and llama.cpp's port of one, and trace planted faults.
[group('measure')]
verify-models: build
    @tools/check/verify-models

# Run the suite on real libraries, confirm their bugs, and write reports/scoreboard/. See --help.
[group('measure')]
scoreboard *args: build
    @PYTHONPATH=tools {{ python }} -m scoreboard "$@"

# Run cases against subtly wrong and soundly different kernels. See --help.
[group('measure')]
mutants *args: build
    @PYTHONPATH=oracle {{ module_python }} -m mutants "$@"

# Time the harness beside pytest, NumPy and `import torch`. See --help.
[group('measure')]
bench-harness *args: build test-packages
    @{{ module_python }} tools/bench/bench_harness.py "$@"

# The rest are left out of `just --list`, and docs/architecture.md says when each is needed.

# Verify vulkan on lavapipe 26, under the validation layer. Needs micromamba, mamba or conda.
[private]
verify-vulkan *args: build
    @tools/check/lavapipe26 --validated target/release/twinsor verify --runner vulkan "$@"

# Try the runner for ONNX Runtime on a few cases.
[private]
verify-onnxruntime: build
    @tools/check/verify-onnxruntime

# Verify the example runners in Python, Rust and C on the suite's cases of their ops.
[private]
verify-examples *args: build
    @{{ python }} tools/check/verify_examples.py "$@"

# Verify cuda-sim under AddressSanitizer and UBSan.
[private]
sanitize *args: build
    @tools/check/sanitize "$@"

# Time training with twinsor_tensor beside PyTorch, and watch its memory. See --help.
[private]
bench-training *args: build test-packages
    @{{ module_python }} tensor/python/bench.py "$@"

# Provide PyTorch and a Vulkan driver.
[private]
setup:
    @python3 tools/setup/setup.py

# Test report.html in headless Chromium. Takes the arguments of pytest.
[private]
test-page *args: build
    @tools/check/test-page "$@"

# Try examples/slurm.sh and a runner over ssh, against daemons on loopback.
[private]
test-machines: build
    @tools/check/test-machines

# Install with cargo and from an archive, and take each to a first finding.
[private]
test-install *args:
    @tools/check/test-install "$@"

# Install the wheel and the git URL, and test each on another Python and PyTorch.
[private]
test-wheel *args: wheel
    @tools/check/test-wheel "$@"

# Run cargo-fuzz on the harness's parsers, by default for 600 seconds.
[private]
fuzz-parsers *args:
    @tools/check/fuzz-parsers "$@"

# Run the Python tests. Takes the arguments of pytest.
[private]
pytest *args: build test-packages
    @{{ module_python }} -m pytest "$@"

[private]
test-packages:
    @python3 tools/setup/setup.py --tests

# Check the GitHub workflows with actionlint.
[private]
lint-workflows:
    @tools/check/lint-workflows

[private]
lint-tools:
    @test -x .tools/bin/ruff -a -x .tools/bin/mypy || tools/setup/install-tools ruff mypy

# Build the release archive in dist/.
[private]
release:
    @tools/package/release

# Generate the harness's ATen schemas and tch's dispatch, from the pinned PyTorch and tch.
[private]
schemas: generated
    cp target/schemas.txt harness/core/src/aten/generated/
    cp target/overloads.rs runners/tch/src/generated/

[private]
generated: setup
    @mkdir -p target
    {{ python }} tools/generate/dump_schemas.py > target/schemas.txt
    {{ python }} tools/generate/generate_tch.py target/schemas.txt > target/overloads.rs

# Make the TorchScript modules of cases/script/.
[private]
fixture: setup
    {{ python }} tools/generate/make_fixtures.py cases/script

# Make the sample report in reports/sample/.
[private]
sample-report: build
    @tools/generate/sample-report
