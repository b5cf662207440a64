//! Programs mean what they mean in Python, and mistakes in them are explained.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use twinsor_cases::Sweeps;
use twinsor_core::case::Case;
use twinsor_core::diagnostic::Diagnostics;
use twinsor_core::program::Program;

const INPUTS: [(&str, &[usize], &str); 12] = [
    ("a", &[3, 4], "float32"),
    ("b", &[3, 4], "float32"),
    ("pos", &[3, 4], "float32"),
    ("m", &[4, 5], "float32"),
    ("v", &[4], "float32"),
    ("x", &[2, 3, 6, 6], "float32"),
    ("h", &[3, 4], "float16"),
    ("d", &[4], "float64"),
    ("n", &[3, 4], "int64"),
    ("idx", &[3], "int64"),
    ("small", &[4], "int8"),
    ("mask", &[3, 4], "bool"),
];

/// The cases of a file with `run`, the inputs above, and the lines `more`.
fn load(run: &str, more: &str) -> Result<Vec<Case>, String> {
    let input = |(name, shape, dtype)| {
        format!("inputs.{name} = {{ shape = {shape:?}, dtype = '{dtype}' }}\n")
    };
    let text = format!("run = '''\n{run}'''\n{}{more}", INPUTS.map(input).concat());
    let mut errors = Diagnostics::default();
    let cases = twinsor_cases::parse("a.toml", text, &Sweeps::new(None, &mut errors), &mut errors);
    if errors.has_errors() { Err(errors.to_string()) } else { Ok(cases) }
}

fn steps(run: &str, more: &str) -> String {
    let case = load(run, more).unwrap().remove(0);
    let step = |step: &twinsor_protocol::Step| {
        format!("{}={}.{}", step.results.join(","), step.op, step.overload)
    };
    case.steps.iter().map(step).collect::<Vec<_>>().join(" ")
}

fn job(label: &str, mark: &str, python: &str, case: &Case, compared: &[&str]) -> Value {
    let request = Program::unresolved(case).with_references(json!({ "steps": case.steps }));
    let wrt: &[&str] =
        if compared.contains(&"y") { &["a", "b", "pos", "m", "v", "x"] } else { &[] };
    json!({ "label": label, "mark": mark, "python": python, "request": request, "compared": compared, "wrt": wrt })
}

#[test]
fn programs_agree_with_python() {
    let (mut cases, mut refused, mut facts, mut references) = (Vec::new(), Vec::new(), 0, 0);
    let names = INPUTS.map(|(name, ..)| name);
    let lines = include_str!("spellings/programs.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (mark, code) = line
            .split_once(' ')
            .filter(|(mark, _)| ["~", "!", "="].contains(mark))
            .unwrap_or(("", line));
        let run = if code.contains("y = ") || code.contains("y, _ =") {
            code.into()
        } else {
            format!("y = {code}")
        };
        match load(&run, "") {
            Ok(case) => cases.push(job(line, mark, &run, &case[0], &["y", "a", "b"])),
            Err(errors) => refused.push(errors),
        }
        // Whatever is said of a result without a run must be true.
        let sizes = (0..5).map(|axis| format!("torch.full([], y.shape[{axis}])"));
        let others = ["torch.full([], y.dim())".into(), "torch.zeros([], dtype=y.dtype)".into()];
        for fact in sizes.chain(others).filter(|_| mark != "!") {
            let run = format!("{run}; z = {fact}");
            cases.extend(load(&run, "").map(|case| job(&run, mark, &run, &case[0], &["z"])));
            facts += usize::from(cases.last().is_some_and(|case| case["label"] == run));
        }
        // A reference knows no shape until it is called.
        let schema = names.map(|name| format!("Tensor({name}!) {name}")).join(", ");
        let op = format!(
            "ops.'my::f' = {{ schema = '({schema}) -> Tensor', reference = '''{run}; idx.add_(0); return y''' }}"
        );
        if let (Ok(case), "" | "~") = (load(&format!("y = my::f({})", names.join(", ")), &op), mark)
        {
            let mut case = job(&format!("in a reference: {line}"), mark, &run, &case[0], &["y"]);
            case["wrt"] = json!([]);
            cases.push(case);
            references += 1;
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
    assert!(facts > 900 && references > 340, "{facts} facts and {references} references");

    let folder = env!("CARGO_MANIFEST_DIR");
    let mut python = Command::new(std::env::var("PYO3_PYTHON").expect("`./just setup` sets this"))
        .arg(format!("{folder}/tests/spellings/check.py"))
        .env("PYTHONPATH", format!("{folder}/../../oracle"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let inputs: serde_json::Map<_, _> = INPUTS
        .iter()
        .map(|(name, shape, dtype)| (name.to_string(), json!([shape, dtype])))
        .collect();
    let text = json!({ "inputs": inputs, "cases": cases }).to_string();
    python.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    let differences = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && differences.is_empty(), "{differences}");
}

#[test]
fn steps_are_those_that_pytorch_dispatches() {
    for (run, expected) in [
        ("y = 2 - a @ m", "_t0=matmul.default y=rsub.Scalar"),
        ("y = x[:, 0, ..., None]", "_t0=select.int y=unsqueeze.default"),
        ("y = a.max(dim=1).values", "y,_t0=max.dim"),
        ("y = a.T * a.shape[0] ** -0.5", "_t0=permute.default y=mul.Scalar"),
        ("y = F.interpolate(x, scale_factor=2)", "y=upsample_nearest2d.vec"),
        ("y = exp(a); y = y + 1", "_t1=exp.default y=add.Scalar"),
        (
            "add(a, a, out=x[0, 0, ::2, :4])",
            "_t0=select.int _t1=select.int _t2=slice.Tensor _t3=slice.Tensor _t4=add.out",
        ),
        // As the last release has them.
        ("p, _ = max(exp(a), 1); y = neg(p)", "_t0=exp.default p,_t1=max.dim y=neg.default"),
        ("parts = split(a, 1); y = add(parts[0], parts[1])", "parts.*=split.Tensor y=add.Tensor"),
        ("sum = neg(a); y = sum.dim_IntList(sum, [0])", "sum=neg.default y=sum.dim_IntList"),
        ("y = F.nll_loss(a, idx, None, 'sum')", "y=nll_loss_nd.default"),
        ("y = F.dropout(a, 0.0, train=False)", "y=dropout.default"),
        ("y = size(a, 0)", "y=size.int"),
    ] {
        assert_eq!(steps(run, ""), expected, "{run}");
    }
    assert_eq!(
        steps("y = a * 2; y[0] = 1", "grad = ['a']"),
        "y=mul.Scalar _t0=select.int _t1=fill_.Scalar _t2=alias.default"
    );
}

#[test]
fn a_matrix_value_can_be_a_formula_a_method_or_a_tensor() {
    let matrix = "matrix = { e = ['a - b'], op = ['exp'], t = ['a'], k = [2], q = ['a->a'] }";
    let run = "y = einsum($q, ($e * -$k).$op()[:$k, 0]) + $t.T.sum()";
    let expected = "_t0=sub.Tensor _t1=mul.Scalar _t2=exp.default _t3=slice.Tensor _t4=select.int \
                    _t5=einsum.default _t6=permute.default _t7=sum.default y=add.Tensor";
    assert_eq!(steps(run, matrix), expected);
}

#[test]
fn a_mistake_is_marked_and_explained() {
    let deep =
        |open: &str, close: &str| format!("y = {}a{}", open.repeat(20_000), close.repeat(20_000));
    let doubling = format!("k = [1]\n{}y = a", "k = [k, k]\n".repeat(40));
    for (run, marked, message) in [
        ("y = a.sofmax(1)", "a.sofmax", "did you mean `softmax`?"),
        ("y = (a + 1).flaot()", "flaot", "did you mean `float`?"),
        ("y = F.interpolat(x, 2)", "F.interpolat", "did you mean `F.interpolate`?"),
        ("y = F.interpolate(x, scale=2)", "scale=2", "has no argument `scale`"),
        ("y = F.interpolate(x)", "F.interpolate", "either `size` or `scale_factor`"),
        ("y = F.grid_sample(x, x, 'cubic')", "F.grid_sample", "`nearest` or `bicubic`"),
        ("y = a.shap", "a.shap", "did you mean `shape`?"),
        ("y = a.sum + 1", "a.sum", "call it: `.sum()`"),
        ("y = a.max(1).value", "value", "did you mean `values`?"),
        ("y = a.max(1).exp()", "exp", "pick one result first"),
        ("y = a.view(kron(a, a).shape[0], -1)", "shape[0]", "not known before the case runs"),
        ("y = a * a.sum().item()", "a * a.sum().item()", "without `.item()`"),
        ("y = 0 < a < 1", "0 < a < 1", "(a < x) & (x < b)"),
        ("y = mask and mask", "mask", "write `&`"),
        ("y = a * (1 / 0)", "1 / 0", "divides by zero"),
        ("y = a * 2 ** 64", "2 ** 64", "64 bits"),
        ("y = a[0.5]", "a[0.5]", "cannot be an index"),
        ("y = a[..., 0, ...]", "a[..., 0, ...]", "at most one `...`"),
        ("y = x[idx[0], :, idx]", "x[idx[0], :, idx]", "index in two steps"),
        ("y = a[idx[0]].add_(1)", "add_", "assign to the index"),
        ("y = a.split(1)[-1]", "a.split(1)[-1]", "count from 0"),
        ("a = a + 1", "a", "call this one `a2`"),
        ("a.T = b", "a.T", "cannot be a name"),
        ("y = a\nb", "b", "does nothing"),
        ("y = softmax(a, 1, out=[b, b])", "", "out"),
        ("y = relu6(a, out=b)", "b", "has no `out`"),
        ("y = a * ([1] * 10 ** 9)", "[1] * 10 ** 9", "more than 65536 items"),
        (&doubling, "", "more than 65536 items"),
        (&deep("-", ""), "", "nested too deeply"),
        (&deep("a + ", ""), "", "nested too deeply"),
        (&deep("a ** ", ""), "", "nested too deeply"),
        (&deep("a if True else ", ""), "", "nested too deeply"),
        (&deep("", "[0]"), "", "nested too deeply"),
        (&deep("(", ").exp()"), "", "nested too deeply"),
        ("y = tensordot(a, a, dims=10 ** 9)", "", "tensordot"),
    ] {
        let errors = load(run, "").unwrap_err();
        let lines: Vec<_> = errors.lines().collect();
        let at = lines.iter().position(|line| line.ends_with('^'));
        let found = at.and_then(|at| lines[at - 1].get(lines[at].find('^')?..lines[at].len()));
        assert!(
            errors.contains(message)
                && (marked.is_empty() || found.is_some_and(|own| own.ends_with(marked))),
            "{message}: {errors}"
        );
    }
}
