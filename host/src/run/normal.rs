//! Brings results into the form that their store would give back.

use crate::batch::{Changes, State};
use crate::store::Normaliser;

/// A result that then equals its record is unchanged, and one that has no such form fails.
pub fn normalise(mut changes: Changes, normaliser: Option<Normaliser>) -> Changes {
    let Some(normaliser) = normaliser else {
        return changes;
    };
    let Changes { batch, outcomes } = &mut changes;
    let room = Vec::with_capacity(outcomes.bodies.len() * 5 / 4);
    let results = std::mem::replace(&mut outcomes.bodies, room);
    let (mut normal, mut rejected) = (Vec::new(), Vec::new());
    for place in 0..outcomes.states.len() {
        if let State::Replaced { start, end, .. } = outcomes.states[place] {
            normal.clear();
            match normaliser(&results[start..end], batch.record_limit(), &mut normal) {
                Ok(()) => outcomes.replace(batch, place, &normal),
                Err(cause) => rejected.push((place, cause)),
            }
        }
    }
    changes.reject(rejected);
    changes
}
