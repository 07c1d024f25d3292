//! The fresh path, which defines what a call means: a new instance, `prepare`, one `migrate`.

use std::mem::{Discriminant, discriminant};

use super::call::{Calls, Fault, Outcome, Reply, Stop};
use super::guest::{self, Guest, Migrate, Migrated};
use super::rewrite::layout::LOSS_OVERHEAD;
use super::wasi::{INSTEAD, World};
use super::{Listener, Program};
use crate::limits::Bytes;
use crate::report::FailureKind;

pub fn run(
    program: &Program,
    step: u32,
    calls: &Calls,
    mut listener: impl Listener,
) -> Result<(), Stop> {
    for (index, (record, context)) in calls.frames().enumerate() {
        let result = call(program, step, record, context)?;
        if listener(index, reply(&result)).is_break() {
            break;
        }
    }
    Ok(())
}

pub fn reply(result: &Result<Migrated, Fault>) -> Result<Reply<'_>, Fault> {
    let Migrated { outcome, losses } = result.as_ref().map_err(Fault::clone)?;
    let outcome = match outcome {
        guest::Outcome::Unchanged => Outcome::Unchanged,
        guest::Outcome::Replaced(bytes) => Outcome::Replaced(bytes),
        guest::Outcome::Dropped => Outcome::Dropped,
    };
    Ok(Reply { outcome, losses })
}

/// Works on a rewritten program too, which keeps its own exports.
pub fn call(
    program: &Program,
    step: u32,
    record: &[u8],
    context: &[u8],
) -> Result<Result<Migrated, Fault>, Stop> {
    let attempt = |world| attempt(program, world, step, record, context);
    let (result, made_up) = attempt(World::default())?;
    let timed_out = |result: &Result<_, Fault>| matches!(result, Err(fault) if fault.kind == FailureKind::Timeout);
    if !made_up || timed_out(&result) {
        return Ok(result);
    }
    // A runtime may use a made-up time or seed for itself, but the result must not show it.
    let (other, _) = attempt(World::other(record, context))?;
    Ok(if timed_out(&other) {
        other
    } else if gist(&result) == gist(&other) {
        result
    } else {
        let cause = format!("its result depends on the clock or on randomness; {INSTEAD}");
        Err(Fault::new(FailureKind::Trap, cause))
    })
}

/// One call, and whether the instance was given a made-up time or made-up random bytes.
fn attempt(
    program: &Program,
    world: World,
    step: u32,
    record: &[u8],
    context: &[u8],
) -> Result<(Result<Migrated, Fault>, bool), Stop> {
    let limit = program.sandbox.limits.record_bytes;
    let context = &String::from_utf8_lossy(context);
    let mut guest = Guest::prepared_in(program, world)?;
    let migrate: Migrate = guest.function(program.exports.migrate)?;
    guest.limit_lifting();
    guest.store.data_mut().begin_call();
    let result = match migrate.call(&mut guest.store, (step, record, context)) {
        Ok((result,)) if result.as_ref().map_or_else(String::len, size) > limit => {
            Err(Fault::too_large(Bytes(limit)))
        }
        Ok((Ok(mut migrated),)) => {
            let printed = guest.world().with_printed(String::new());
            (migrated.losses).extend((!printed.is_empty()).then_some(printed));
            Ok(migrated)
        }
        Ok((Err(message),)) => {
            let cause = guest.world().with_printed(message);
            Err(Fault::new(FailureKind::Error, cause))
        }
        Err(error) => Err(guest.fault(error)?),
    };
    Ok((result, guest.world().made_up))
}

/// What two results share if they differ only in order, as a hash table's seed makes them do:
/// the outcome, and how often each byte occurs in the record and the losses.
fn gist(result: &Result<Migrated, Fault>) -> Option<(Discriminant<guest::Outcome>, [usize; 256])> {
    let migrated = result.as_ref().ok()?;
    let losses = (migrated.losses.iter()).filter(|loss| !loss.starts_with('\0'));
    let mut counts = [0; 256];
    for &byte in losses.flat_map(String::as_bytes).chain(body(migrated)) {
        counts[usize::from(byte)] += 1;
    }
    Some((discriminant(&migrated.outcome), counts))
}

fn body(migrated: &Migrated) -> &[u8] {
    match &migrated.outcome {
        guest::Outcome::Replaced(bytes) => bytes,
        _ => &[],
    }
}

fn size(migrated: &Migrated) -> usize {
    let losses = migrated.losses.iter();
    body(migrated).len() + losses.map(|loss| loss.len() + LOSS_OVERHEAD).sum::<usize>()
}
