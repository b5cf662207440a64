//! A runner from a table of ops: this runs the steps, the backward pass and the clock.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::process::ExitCode;

use crate::call::{Call, Scope};
use crate::{
    Answer, Backward, DType, Failure, Identity, Input, Request, Step, Tensor, contiguous_strides,
    dtypes_in,
};

type Outcome<T> = Result<T, Failure>;
type Op<T> = Box<dyn Fn(&Call<T>) -> Outcome<Vec<T>>>;
type Upload<T> = Box<dyn Fn(&Input) -> Outcome<T>>;
type Download<T> = Box<dyn Fn(&T) -> Outcome<Tensor>>;
type Track<T> = Box<dyn Fn(T) -> Outcome<T>>;
type Differentiate<T> = Box<dyn Fn(&[(&T, &T)], &[&T]) -> Outcome<Vec<Option<T>>>>;
type Wait<T> = Box<dyn Fn(&[&T]) -> Outcome<()>>;

/// A library whose tensors are `T`.
#[must_use]
pub struct Backend<T> {
    upload: Upload<T>,
    download: Download<T>,
    ops: BTreeMap<String, Op<T>>,
    dtypes: Vec<DType>,
    gradients: Option<(Track<T>, Differentiate<T>)>,
    wait: Option<Wait<T>>,
}

impl<T> Backend<T> {
    /// A library with no strides uploads [`Input::contiguous`].
    pub fn new(
        upload: impl Fn(&Input) -> Outcome<T> + 'static,
        download: impl Fn(&T) -> Outcome<Tensor> + 'static,
    ) -> Self {
        Self {
            upload: Box::new(upload),
            download: Box::new(download),
            ops: BTreeMap::new(),
            dtypes: DType::BASIC.to_vec(),
            gradients: None,
            wait: None,
        }
    }

    /// Declines a program that has an input or an argument of any other dtype. The default is
    /// [`DType::BASIC`].
    pub fn dtypes(self, dtypes: &[DType]) -> Self {
        Self { dtypes: dtypes.to_vec(), ..self }
    }

    /// An op with one result. `name` is ATen's (`add`), one overload's (`max.dim`), which takes
    /// precedence, or a custom op's (`my::attn`).
    pub fn op(self, name: &str, op: impl Fn(&Call<T>) -> Outcome<T> + 'static) -> Self {
        self.op_many(name, move |call| Ok(vec![op(call)?]))
    }

    /// An op with any number of results, a list's items one by one.
    pub fn op_many(
        mut self,
        name: &str,
        op: impl Fn(&Call<T>) -> Outcome<Vec<T>> + 'static,
    ) -> Self {
        self.ops.insert(name.strip_prefix("aten::").unwrap_or(name).into(), Box::new(op));
        self
    }

    /// `track` makes an input a leaf of the graph. `differentiate` gets each result with its seed,
    /// and the leaves. It returns each leaf's gradient, or `None` for zeros. Without these, or if
    /// `differentiate` declines, gradients are omitted.
    pub fn gradients(
        self,
        track: impl Fn(T) -> Outcome<T> + 'static,
        differentiate: impl Fn(&[(&T, &T)], &[&T]) -> Outcome<Vec<Option<T>>> + 'static,
    ) -> Self {
        Self { gradients: Some((Box::new(track), Box::new(differentiate))), ..self }
    }

    /// For timing an asynchronous or lazy library: `wait` returns once the tensors are computed.
    pub fn wait(self, wait: impl Fn(&[&T]) -> Outcome<()> + 'static) -> Self {
        Self { wait: Some(Box::new(wait)), ..self }
    }

    /// Speaks the protocol as a runner with the one device `cpu`. For other devices, hand
    /// [`announce`](Self::announce) and [`run`](Self::run) to [`serve`](crate::serve).
    pub fn serve(self, name: &str, version: &str) -> ExitCode {
        let identity = self.announce(Identity::new("cpu"));
        crate::serve(name, version, |_| Ok((identity, |request: &Request| self.run(request))))
    }

    /// `identity` with the ops and dtypes.
    pub fn announce(&self, identity: Identity) -> Identity {
        identity.with_ops(self.names()).with_dtypes(&self.dtypes)
    }

    /// Answers a request of kind `ops` or `bench`.
    pub fn run(&self, request: &Request) -> Outcome<Answer> {
        let ops: Vec<_> =
            request.steps.iter().map(|step| self.find(step)).collect::<Outcome<_>>()?;
        self.check(request)?;
        let execute = |mut scope: Scope<T>| {
            for ((step, defaults), op) in request.steps.iter().zip(&request.defaults).zip(&ops) {
                scope.step(step, defaults, op.as_ref())?;
            }
            let Some(backward) = &request.backward else { return Ok((scope, None)) };
            match self.differentiate(request, backward, &mut scope) {
                // A time must cover the whole program. And with nothing to seed, it may be the
                // backward pass that PyTorch rejects.
                Err(Failure::Unsupported(reason))
                    if request.timing.is_none() && !backward.seeds.is_empty() =>
                {
                    Ok((scope, Some(reason)))
                }
                other => other.map(|()| (scope, None)),
            }
        };
        let inputs = self.upload(request)?;
        let ((scope, no_gradients), seconds) = match request.timing {
            None => (execute(inputs)?, Vec::new()),
            Some(timing) => {
                // A leaf may keep its gradient from one run to the next.
                let is_spoilt = request.backward.is_some()
                    || request.steps.iter().any(|step| !step.mutates.is_empty());
                let prepare = || {
                    let scope = if is_spoilt { self.upload(request)? } else { inputs.share() };
                    self.finish(&scope).map(|()| scope)
                };
                timing.measure(prepare, |scope| {
                    let ran = execute(scope)?;
                    self.finish(&ran.0).map(|()| ran)
                })?
            }
        };
        let mut answer = Answer::default().timed(seconds);
        for name in &request.outputs {
            match (scope.get(name), &no_gradients) {
                (Err(_), Some(reason)) if name.ends_with(".grad") => answer.omit(name, reason),
                (tensor, _) => answer.outputs.push((name.clone(), self.download(name, tensor?)?)),
            }
        }
        Ok(answer)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.ops.keys().map(|key| key.split_once('.').map_or(key.as_str(), |(name, _)| name))
    }

    fn find(&self, Step { op, overload, .. }: &Step) -> Outcome<&Op<T>> {
        let whole = format!("{op}.{overload}");
        self.ops.get(&whole).or_else(|| self.ops.get(op)).ok_or_else(|| {
            let has_others = self.names().any(|name| name == op);
            Failure::Unsupported(format!("no {}", if has_others { &whole } else { op }))
        })
    }

    fn check(&self, request: &Request) -> Outcome<()> {
        if request.training.is_some() {
            return Err(Failure::Unsupported("this runner does not train".into()));
        }
        let mut dtypes = dtypes_in(&request.inputs, &request.steps).into_iter();
        let lacking = dtypes.find(|dtype| !self.dtypes.contains(dtype));
        lacking.map_or(Ok(()), |dtype| Err(Failure::Unsupported(format!("no {dtype}"))))
    }

    fn upload(&self, request: &Request) -> Outcome<Scope<T>> {
        let wrt = request.backward.as_ref().map_or(&[][..], |backward| &backward.wrt);
        let mut scope = Scope::new();
        for input in &request.inputs {
            let mut tensor = (self.upload)(input).map_err(no_rejection)?;
            if let Some((track, _)) = self.gradients.as_ref().filter(|_| wrt.contains(&input.name))
            {
                tensor = track(tensor)?;
            }
            scope.set(&input.name, tensor);
        }
        Ok(scope)
    }

    fn download(&self, name: &str, tensor: &T) -> Outcome<Tensor> {
        let tensor = (self.download)(tensor)?;
        let Tensor { dtype, shape, data } = &tensor;
        let bytes = crate::element_count(shape).and_then(|count| count.checked_mul(dtype.size()));
        if bytes != Some(data.len()) {
            let message = format!("`{name}` is {dtype}{shape:?}, but has {} bytes", data.len());
            return Err(Failure::Error(message));
        }
        Ok(tensor)
    }

    fn differentiate(
        &self,
        request: &Request,
        Backward { seeds, wrt }: &Backward,
        scope: &mut Scope<T>,
    ) -> Outcome<()> {
        let Some((_, differentiate)) = &self.gradients else {
            return Err(Failure::Unsupported("no gradients".into()));
        };
        let get = |name: &String| scope.get(name).map(|tensor| &**tensor);
        let roots = seeds.iter().map(|(result, seed)| Ok((get(result)?, get(seed)?)));
        let roots: Vec<_> = roots.collect::<Outcome<_>>()?;
        let gradients = differentiate(&roots, &wrt.iter().map(get).collect::<Outcome<Vec<_>>>()?)?;
        if gradients.len() != wrt.len() {
            let message =
                format!("there are {} gradients for {} leaves", gradients.len(), wrt.len());
            return Err(Failure::Error(message));
        }
        for (name, gradient) in wrt.iter().zip(gradients) {
            let gradient = gradient.map_or_else(|| (self.upload)(&zeros(request, name)?), Ok)?;
            scope.set(&format!("{name}.grad"), gradient);
        }
        Ok(())
    }

    fn finish(&self, scope: &Scope<T>) -> Outcome<()> {
        self.wait.as_ref().map_or(Ok(()), |wait| wait(&scope.tensors()))
    }
}

/// Every input is a valid tensor, even in a program that is invalid.
fn no_rejection(failure: Failure) -> Failure {
    match failure {
        Failure::Rejected(reason) => Failure::Error(format!("an upload failed: {reason}")),
        other => other,
    }
}

fn zeros(request: &Request, name: &str) -> Outcome<Input> {
    let like = request.inputs.iter().find(|input| input.name == name);
    let Input { dtype, shape, .. } =
        like.ok_or_else(|| Failure::Error(format!("no input is named `{name}`")))?;
    Ok(Input {
        name: format!("{name}.grad"),
        dtype: *dtype,
        shape: shape.clone(),
        strides: contiguous_strides(shape),
        offset: 0,
        storage: vec![0; shape.iter().product::<usize>() * dtype.size()],
    })
}
