//! A chain, split where a step acts on the store as a whole.

use crate::declared::Whole;
use crate::manifest::Action;
use crate::registry::Registry;
use crate::resolve::{Hop, StepId};
use crate::store::{Operation, Stitch};

pub enum Leg {
    /// One pass over the records, through these hops or parts of hops.
    Records(Vec<Hop>),
    /// One operation: a step, and the hop that it is in.
    Whole(StepId, Hop),
}

pub fn split(registry: &Registry, chain: impl IntoIterator<Item = Hop>) -> Vec<Leg> {
    let mut legs = Vec::new();
    for hop in chain {
        for &step in &hop.steps {
            let part = Hop {
                steps: vec![step],
                ..hop.clone()
            };
            match (&registry.step(step).action, legs.last_mut()) {
                (Action::Whole(_), _) => legs.push(Leg::Whole(step, part)),
                (_, Some(Leg::Records(hops))) => hops.push(part),
                _ => legs.push(Leg::Records(vec![part])),
            }
        }
    }
    legs
}

/// What a step asks of the store, unless it goes record by record.
pub fn operation<'a>(
    registry: &'a Registry,
    id: StepId,
    hop: &'a Hop,
    notes: &'a [String],
) -> Option<Operation<'a>> {
    let step = registry.step(id);
    let Action::Whole(whole) = &step.action else {
        return None;
    };
    Some(match whole {
        Whole::Sql(sql) => Operation::Sql {
            id: &sql.id.0,
            sql: &sql.sql.0,
            undo_sql: sql.undo_sql.as_ref().map(|text| text.0.as_str()),
        },
        Whole::Create(file) => Operation::Create {
            path: &file.path.0,
            content: &file.content,
        },
        Whole::Move(paths) => Operation::Move {
            from: &paths.from,
            to: &paths.to,
        },
        Whole::Stitch => Operation::Stitch(Stitch { step, hop, notes }),
    })
}
