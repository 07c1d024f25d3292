//! The fresh path, which defines what a call means: a new instance, `prepare`, one `migrate`.

use super::call::{Calls, Fault, Outcome, Reply, Stop};
use super::guest::{self, Guest, Migrate, Migrated};
use super::rewrite::layout::LOSS_OVERHEAD;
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
    let limits = &program.sandbox.limits;
    let context = &String::from_utf8_lossy(context);
    let mut guest = Guest::prepared(program)?;
    let migrate: Migrate = guest.function(program.exports.migrate)?;
    guest.store.set_hostcall_fuel(limits.record_bytes);
    guest.store.data_mut().begin_call();
    Ok(
        match migrate.call(&mut guest.store, (step, record, context)) {
            Ok((Ok(migrated),)) if size(&migrated) > limits.record_bytes => {
                Err(Fault::too_large(Bytes(limits.record_bytes)))
            }
            Ok((Ok(migrated),)) => Ok(migrated),
            Ok((Err(message),)) => Err(Fault::new(FailureKind::Error, message)),
            Err(error) => Err(guest.fault(error)?),
        },
    )
}

fn size(migrated: &Migrated) -> usize {
    let record = match &migrated.outcome {
        guest::Outcome::Replaced(bytes) => bytes.len(),
        _ => 0,
    };
    let losses = migrated.losses.iter();
    record + losses.map(|loss| loss.len() + LOSS_OVERHEAD).sum::<usize>()
}
