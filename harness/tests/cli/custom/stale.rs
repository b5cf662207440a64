//! A golden is stale once any file that its reference reads has changed.

use crate::Project;

const START: &str = "import functools, importlib.util, os, pathlib, runpy, subprocess, tempfile\n\
    import numpy, torch\nD = pathlib.Path(__file__).resolve().parents[1] / 'data'\n";

/// The name of a route, the Python that gives 2 by it, and the shell line that changes that.
const ROUTES: [[&str; 3]; 17] = [
    ["text", "k = lambda: int((D / 'text').read_text())", "echo 3 >text"],
    ["at_import", "K = int(open(D / 'early').read())\nk = lambda: K", "echo 3 >early"],
    ["cached", "k = functools.cache(lambda: int(open(D / 'cached').read()))", "echo 3 >cached"],
    ["run_path", "k = lambda: runpy.run_path(D / 'run.py')['K']", "echo K=3 >run.py"],
    [
        "by_path",
        "s = importlib.util.spec_from_file_location('m', D / 'm.py')\n\
         m = importlib.util.module_from_spec(s); s.loader.exec_module(m)\nk = lambda: m.K",
        // The cached bytecode still fits its size and its time.
        "cp -p m.py old; echo K=3 >m.py; touch -r old m.py",
    ],
    ["numpy", "k = lambda: int(numpy.fromfile(D / 'raw', 'u1')[0]) - 8", "printf '\\r' >raw"],
    [
        "native",
        "k = lambda: torch.from_file(f'{D}/native', size=1, dtype=torch.uint8).item() - 48",
        "echo 3 >native",
    ],
    [
        "storage",
        "k = lambda: torch.UntypedStorage.from_file(f'{D}/storage', False, 1)[0] - 48",
        "echo 3 >storage",
    ],
    [
        "named",
        "import ctypes\nlibc = ctypes.CDLL(None)\nb = ctypes.create_string_buffer(1)\n\
         libc.read(libc.open(bytes(D / '../data/named'), 0), b, 1)\nk = lambda: int(b.raw)",
        "echo 3 >named",
    ],
    ["child", "k = lambda: int(subprocess.check_output(['cat', D / 'child']))", "echo 3 >child"],
    ["looked_for", "k = lambda: 2 + (D / 'flag').exists()", "touch flag"],
    ["listed", "k = lambda: len(list((D / 'shards').glob('*')))", "touch shards/c"],
    ["link", "k = lambda: int((D / 'latest/k').resolve().read_text())", "ln -sfn v2 latest"],
    [
        "optional",
        "try:\n    from optional_k import K\nexcept ImportError:\n    K = 2\nk = lambda: K",
        "echo K=3 >../cases/optional_k.py",
    ],
    [
        "backward",
        "class F(torch.autograd.Function):\n    forward = staticmethod(lambda ctx, x: x * 2)\n    \
         backward = staticmethod(lambda ctx, g: g * int(open(D / 'slope').read()))",
        "echo 3 >slope",
    ],
    // Neither of these reads a file that lasts.
    [
        "temporary",
        "def k():\n    with tempfile.TemporaryDirectory() as t:\n        \
         open(t + '/k', 'w').write('2')\n        return int(open(t + '/k').read())",
        "true",
    ],
    ["logging", "k = lambda: open(D / '../data/log', 'a').write('hi')", "echo more >>log"],
];

const DATA: &str = "mkdir -p data/shards data/v1 data/v2; cd data; touch log shards/a shards/b; \
    echo 2 | tee text early cached native named storage child slope >v1/k; echo 3 >v2/k; ln -s v1 latest; \
    echo K=2 | tee run.py >m.py; $PYTHON -m py_compile m.py; echo >raw";

/// Two cases, of which the second finds all that the first has cached.
fn add(project: &Project, name: &str, python: &str) {
    let call = if name == "backward" { "F.apply(x)" } else { "x * k()" };
    project.write(&format!("cases/{name}_.py"), format!("{START}{python}\nf = lambda x: {call}\n"));
    let case = format!(
        "run = 'y = my::f(x)'\ngrad = ['x']\ninputs.x.shape = ['$n']\nmatrix.n = [1, 2]\n\
         ops.'my::f' = {{ schema = '(Tensor x) -> Tensor', reference = '{name}_.py:f' }}"
    );
    project.write(&format!("cases/{name}.toml"), case);
}

#[test]
fn every_route_to_a_file_is_followed_also_after_the_project_has_moved() {
    let first = Project::new();
    first.shell(DATA).expect(0, &[]);
    ROUTES.iter().for_each(|[name, python, _]| add(&first, name, python));
    first.run("generate -j1").expect(0, &["34 goldens made"]);
    let project = Project::bare();
    project.shell(&format!("cp -a '{}'/. .", first.path("").display())).expect(0, &[]);
    project.write("cases/notes.txt", "no reference reads this");
    project.run("generate -j1").expect(0, &["0 goldens made", "34 already fresh"]);

    project.shell("cp -r oracle/golden before").expect(0, &[]);
    for [.., change] in ROUTES {
        project.shell(&format!("cd data; {change}")).expect(0, &[]);
    }
    let frozen = project.run("verify --frozen --runner cpu --json");
    project.run("generate -j1").expect(0, &["30 goldens made"]);
    let remade = project.run("compare before oracle/golden --json");
    for (at, [name, ..]) in ROUTES.iter().enumerate() {
        let (stale, now) =
            if at < 15 { ("oracle_error", "different") } else { ("unsupported", "exact") };
        for case in [format!("{name}/n=1"), format!("{name}/n=2")] {
            frozen.has(&case, stale, "");
            remade.has(&format!("{case}.safetensors"), now, "");
        }
    }
}

#[test]
fn an_installed_package_counts_for_every_reference_but_not_when_frozen() {
    let project = Project::new();
    project.write("site-packages/theirs.py", "K = 2");
    for name in ["a", "b"] {
        add(&project, name, "from theirs import K\nk = lambda: K");
    }
    let run =
        |command| project.shell(&format!("PYTHONPATH=$PWD/site-packages twinsor {command} -j1"));
    run("generate").expect(0, &["4 goldens made"]);
    project.write("site-packages/theirs.py", "K = 30");
    run("verify --frozen --runner cpu --json").has("b/n=1", "unsupported", "");
    run("generate").expect(0, &["4 goldens made"]);
}

#[test]
fn watching_follows_the_files_that_a_reference_reads() {
    let project = Project::new();
    project.write("data/early", "2");
    add(&project, "a", ROUTES[1][1]);
    let _watch = project.start("verify --watch --runner cpu -j1", "log");
    project.await_text("log", "watching for changes", 1);
    project.shell("cp -r oracle/golden before; echo 3 >data/early").expect(0, &[]);
    project.await_text("log", "watching for changes", 2);
    project.run("compare before oracle/golden --reports other").expect(1, &["0/2 identical"]);
}
