//! Checks that tensors of every form go in and come out as they are.

use twinsor_core::case::Layout;
use twinsor_core::program::Program;
use twinsor_protocol::wire::Status;
use twinsor_protocol::{Backward, DType, Tensor};

use super::probe::{Carrier, Probe, expect, output, ramp};
use super::{Check, CheckResult, Checked, Exam, Grade};

pub const CHECKS: &[Check] = &[
    Check {
        name: "results",
        run: results,
        fix: "Elements are little-endian, and an output is row-major. An input must come back as it went in, unless the step's `mutates` lists it.",
    },
    Check {
        name: "several inputs",
        run: several_inputs,
        fix: "The inputs follow each other in the payload with no padding, each `bytes` long. That is its whole storage, which may hold more than its shape.",
    },
    Check {
        name: "strides",
        run: strides,
        fix: "Element [i, j] is at offset + i * strides[0] + j * strides[1], counted in elements. With no strides of your own, copy the input first. Send outputs in row-major order.",
    },
    Check {
        name: "offset",
        run: offset,
        fix: "An input's first element is at `offset` in its storage, counted in elements.",
    },
    Check {
        name: "0-d tensors",
        run: zero_dimensional,
        fix: "A tensor of shape [] has one element. Its result has the shape [] too.",
    },
    Check {
        name: "empty tensors",
        run: empty,
        fix: "A tensor with a 0 in its shape has no elements and 0 bytes. It keeps its whole shape, and is listed in `outputs` like any other.",
    },
    Check {
        name: "dtypes",
        run: dtypes,
        fix: "A program may have no steps, and an input may be an output: send it back bit for bit, or decline its dtype. In-place ops and `twinsor roundtrip` need that.",
    },
    Check {
        name: "gradients",
        run: gradients,
        fix: "For `backward`, start from the seed of each result, and send `NAME.grad` for each name in `wrt`. With no autograd, list those in `omitted`.",
    },
];

/// Runs the carrier on each of `forms`. It passes if any is answered and none is wrong.
fn carry(exam: &mut Exam, forms: &[(&[usize], Layout)]) -> Checked {
    let (carrier, mut declined) = (exam.carrier()?, Vec::new());
    for (shape, layout) in forms {
        let x = carrier.input(shape, *layout);
        let what = format!("shape {shape:?}, strides {:?}, offset {}", x.strides, x.offset);
        match answers(exam, carrier, &carrier.program(x)) {
            Ok(()) => {}
            Err(result) if result.grade == Grade::Skipped => declined.push(result),
            Err(result) => return Err(result.about(&what)),
        }
    }
    match declined.len() {
        0 => Ok(String::new()),
        count if count == forms.len() => Err(declined.swap_remove(0)),
        count => Ok(format!("{count} of {} declined", forms.len())),
    }
}

fn answers(exam: &mut Exam, carrier: Carrier, program: &Program) -> Result<(), CheckResult> {
    carrier.judge(program, &exam.ask(&Probe::new(program))?)
}

fn results(exam: &mut Exam) -> Checked {
    let checked = carry(exam, &[(&[3, 4], Layout::Contiguous)]);
    if checked.is_err() {
        // The other checks would only repeat this one.
        exam.is_wrong = exam.carrier.is_some();
    }
    checked
}

fn several_inputs(exam: &mut Exam) -> Checked {
    let carrier = exam.carrier()?;
    let mut program = carrier.plain();
    program.inputs.insert(0, ramp("before", carrier.dtype, &[3], Layout::Padded));
    program.inputs.push(ramp("after", carrier.dtype, &[2], Layout::Contiguous));
    answers(exam, carrier, &program).map(|()| String::new())
}

fn strides(exam: &mut Exam) -> Checked {
    let (matrix, cube): (&[usize], &[usize]) = (&[3, 4], &[2, 3, 4]);
    let forms = [
        (matrix, Layout::Transposed),
        (matrix, Layout::Stepped),
        (matrix, Layout::Broadcast),
        (cube, Layout::Permuted),
        (cube, Layout::Padded),
    ];
    carry(exam, &forms)
}

fn offset(exam: &mut Exam) -> Checked {
    carry(exam, &[(&[5], Layout::Offset)])
}

fn zero_dimensional(exam: &mut Exam) -> Checked {
    carry(exam, &[(&[], Layout::Contiguous)])
}

fn empty(exam: &mut Exam) -> Checked {
    carry(exam, &[(&[0], Layout::Contiguous), (&[2, 0, 3], Layout::Contiguous)])
}

fn dtypes(exam: &mut Exam) -> Checked {
    let mut taken = Vec::new();
    let announced = exam.hello.dtypes.clone();
    let is_due = |dtype: &&DType| dtype.is_basic() || announced.contains(&dtype.to_string());
    for &dtype in DType::ALL.iter().filter(is_due) {
        // The bytes that text mode and C strings trip over. No float of them is NaN or subnormal.
        let bytes = match dtype {
            DType::Bool => &[1, 0, 0, 1, 1][..],
            _ if dtype.is_fp8() => &[b'\r', b'\n', 0, 0xc1, 0x1a, 0x3f],
            _ => &[b'\r', b'\n', 0, 0xc1, 0xff, 0x1a, 0x80, 0x3f],
        };
        let data = bytes.iter().copied().cycle().take(8 * dtype.size()).collect();
        let x = Tensor { dtype, shape: vec![8], data };
        let program = Carrier::ECHO.program(Layout::Contiguous.place("x", &[8], x.clone()));
        let about = |result: CheckResult| result.about(&format!("{dtype} with no steps"));
        let said = exam.ask(&Probe::new(&program)).map_err(about)?;
        match output(&said, "x") {
            Ok(back) if *back == x => taken.push(dtype.name()),
            Ok(_) => {
                return Err(about(CheckResult::failed("`x` does not come back as it went in")));
            }
            Err(result) if result.grade == Grade::Skipped => {}
            // The protocol lets a runner leave out an input, but some cases cannot do without.
            Err(_) if said.status == Status::Ok => {
                return Err(about(CheckResult::new(Grade::Warning, "the reply lacks `x`")));
            }
            Err(result) => return Err(about(result)),
        }
    }
    match taken.is_empty() {
        true => Err(CheckResult::new(Grade::Skipped, "it declines programs with no steps")),
        false => Ok(taken.join(" ")),
    }
}

fn gradients(exam: &mut Exam) -> Checked {
    let carrier = exam.carrier()?;
    if carrier.op.is_empty() {
        return Err(CheckResult::new(Grade::Skipped, "it has none of the ops that were tried"));
    }
    let mut program = carrier.plain();
    let x = program.inputs[0].contiguous();
    // The seeds are the elements of `x`, so a gradient is a function of its own element.
    program.inputs.push(ramp("y.seed", carrier.dtype, &x.shape, Layout::Contiguous));
    program.outputs.push("x.grad".into());
    program.backward =
        Some(Backward { seeds: [("y".into(), "y.seed".into())].into(), wrt: vec!["x".into()] });
    let said = exam.ask(&Probe::new(&program))?;
    match expect(&said, "x.grad", &x, |x| x * (carrier.slope)(x)) {
        Err(result) if result.grade == Grade::Skipped => Ok(result.text),
        other => other.map(|()| String::new()).map_err(|result| result.fix("")),
    }
}
