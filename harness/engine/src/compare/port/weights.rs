//! What was found of a port's own weights.

use serde::Deserialize;
use twinsor_core::outcome::{Comparison, Difference};
use twinsor_core::text::counted;

use super::account::{Account, Finding, listed};
use super::arrange::Arrangement;
use super::dumps::Place;

#[derive(Deserialize)]
pub struct Weights {
    used: usize,
    wrong: Vec<WrongWeight>,
    /// Unlike the model's in every layer, and with no harm to any dump.
    doubtful: Vec<WrongWeight>,
    unpaired: Vec<String>,
    lacking: Vec<String>,
}

#[derive(Deserialize)]
struct WrongWeight {
    name: String,
    layer: String,
    position: usize,
    fault: String,
}

impl Weights {
    /// Whether none is any weight of the model's.
    pub fn is_empty(&self) -> bool {
        self.used == 0 && self.wrong.is_empty()
    }

    pub fn add_to(self, account: &mut Account) {
        let all = counted(self.used + self.wrong.len() + self.doubtful.len(), "weight");
        account.notes.insert(0, format!("{} of the port's {all} match the model's", self.used));
        account.warn_of(&self.unpaired, "weight", "of the port could not be paired");
        account.warn_of(&self.lacking, "layer", "got no weight from the port");
        if let Some(first) = self.doubtful.first() {
            let names: Vec<_> = self.doubtful.iter().map(|own| &own.name).collect();
            let warning = format!("not used, since the first {}: {}", first.fault, listed(&names));
            account.outcome.warnings.push(warning);
        }
        for WrongWeight { name, layer, position, fault } in self.wrong {
            let arrangement = Arrangement::default();
            let place = Place { layer, result: String::new(), is_output: true, arrangement };
            let difference = Difference::new(&name, format!("is converted wrongly: it {fault}"));
            let comparison = Comparison::Different(Box::new(difference));
            let finding = Finding::new(&name, &place, position, comparison);
            account.findings.push(Finding { is_weight: true, ..finding });
        }
    }
}
