//! A case's own tolerances as the tables of a case file.

use indexmap::IndexMap;
use twinsor_core::case::Case;
use twinsor_core::tolerance::Settings;

pub fn key(text: &str) -> String {
    toml_edit::Key::new(text).to_string()
}

/// The case's own tolerances as tables. A file of one case has one table for each scope, so a later
/// layer is laid over the earlier ones that it covers.
pub fn tables(case: &Case) -> String {
    let ops = case.ops();
    let runners = [""].into_iter().chain(case.tolerance.runners().map(|(name, _)| name));
    let mut tables = IndexMap::new();
    for runner in runners {
        let mut layers = IndexMap::<&[Option<String>; 4], Settings>::new();
        for (scope, settings) in case.tolerance.reaching(runner, &ops) {
            layers.entry(scope).or_default();
            for (own, earlier) in &mut layers {
                if scope.iter().zip(*own).all(|(wide, own)| wide.is_none() || wide == own) {
                    *earlier = overlaid(earlier, settings);
                }
            }
        }
        layers.retain(|scope, _| scope[2].as_deref().unwrap_or("") == runner);
        tables.extend(layers);
    }
    tables.into_iter().map(|(scope, settings)| table(scope, &settings)).collect()
}

fn overlaid(earlier: &Settings, later: &Settings) -> Settings {
    let is_linear = later.rtol.or(later.atol).is_some();
    let (rtol, atol, ulps, scale) = match later.scale.or(later.ulps) {
        _ if is_linear => {
            (later.rtol.or(earlier.rtol), later.atol.or(earlier.atol), later.ulps, None)
        }
        Some(_) => (None, None, later.ulps, later.scale),
        None => (earlier.rtol, earlier.atol, earlier.ulps, earlier.scale),
    };
    Settings {
        rtol,
        atol,
        ulps,
        scale,
        extra_rtol: later.extra_rtol.or(earlier.extra_rtol),
        extra_atol: later.extra_atol.or(earlier.extra_atol),
        accumulate: later.accumulate.or(earlier.accumulate),
        compute: later.compute.or(earlier.compute),
        flush_denormals: later.flush_denormals.or(earlier.flush_denormals),
        profile: later.profile.or(earlier.profile),
        signed_zeros: later.signed_zeros.or(earlier.signed_zeros),
        pixels: None,
        conventions: earlier
            .conventions
            .clone()
            .into_iter()
            .chain(later.conventions.clone())
            .collect(),
    }
}

fn table(scope: &[Option<String>; 4], settings: &Settings) -> String {
    let named = ["adapter", "dtype", "runner", "op"].into_iter().zip(scope);
    let path: String =
        named.filter_map(|(kind, name)| Some(format!(".{kind}.{}", key(name.as_ref()?)))).collect();
    let values = [
        ("rtol", settings.rtol.map(toml::Value::from)),
        ("atol", settings.atol.map(Into::into)),
        ("ulps", settings.ulps.map(Into::into)),
        ("scale", settings.scale.map(Into::into)),
        ("extra_rtol", settings.extra_rtol.map(Into::into)),
        ("extra_atol", settings.extra_atol.map(Into::into)),
        ("compute", settings.compute.map(Into::into)),
        ("accumulate", settings.accumulate.map(Into::into)),
        ("flush_denormals", settings.flush_denormals.map(Into::into)),
        ("profile", settings.profile.map(Into::into)),
        ("signed_zeros", settings.signed_zeros.map(Into::into)),
    ];
    let lines = values.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
    let conventions = settings.conventions.iter();
    let lines = lines
        .chain(conventions.map(|(own, is_on)| format!("convention.{} = {is_on}\n", own.name())));
    format!("\n[tolerance{path}]\n{}", lines.collect::<String>())
}
