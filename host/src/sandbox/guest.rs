//! One live instance of a plugin: what both paths do with it before and after `migrate`.

use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, ComponentType, Instance, Lift, Lower, TypedFunc,
    WasmList,
};
use wasmtime::{Store, Trap};

use super::Program;
use super::call::{Fault, Stop};
use super::guard::{Cancelled, Guard};
use super::wasi::{ARGUMENT_BYTES, World};
use crate::limits::{Bytes, MANIFEST_BYTES};
use crate::report::FailureKind;

/// The contract's `outcome`.
#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Outcome {
    #[component(name = "unchanged")]
    Unchanged,
    #[component(name = "replaced")]
    Replaced(Vec<u8>),
    #[component(name = "dropped")]
    Dropped,
}

/// The contract's `migrated`.
#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Migrated {
    pub outcome: Outcome,
    pub losses: Vec<String>,
}

pub type Migrate<'a> = TypedFunc<(u32, &'a [u8], &'a str), (Result<Migrated, String>,)>;
type Prepare<'a> = TypedFunc<(&'a str,), (Result<(), String>,)>;
type Describe = TypedFunc<(), (String,)>;

pub struct Guest {
    pub store: Store<Guard>,
    instance: Instance,
    /// Where the plugin leaves a message before it traps, if it has such a place.
    crash_note: Option<WasmList<u8>>,
}

impl Guest {
    /// An instance whose `prepare` has run.
    pub fn prepared(program: &Program) -> Result<Self, Stop> {
        Self::prepared_in(program, World::default())
    }

    pub fn prepared_in(program: &Program, world: World) -> Result<Self, Stop> {
        let mut guest = Self::instantiate(program, world)?;
        let prepare: Prepare = guest.function(program.exports.prepare)?;
        match prepare.call(&mut guest.store, (&program.sandbox.parameters,)) {
            Ok((Ok(()),)) => Ok(guest),
            Ok((Err(message),)) => Err(Stop::Unusable(format!(
                "it refused the run's parameters: {}",
                guest.world().with_printed(message)
            ))),
            Err(error) => Err(guest.failed_in("`prepare`", error)),
        }
    }

    /// Calls `describe`, having checked that every function has the contract's type.
    pub fn describe(program: &Program) -> Result<String, Stop> {
        let mut guest = Self::instantiate(program, World::default())?;
        let _: Prepare = guest.function(program.exports.prepare)?;
        let _: Migrate = guest.function(program.exports.migrate)?;
        let describe: Describe = guest.function(program.exports.describe)?;
        match describe.call(&mut guest.store, ()) {
            Ok((manifest,)) => Ok(manifest),
            Err(error) if returned_too_much(&error) => Err(Stop::Unusable(format!(
                "its manifest is larger than {}",
                Bytes(MANIFEST_BYTES)
            ))),
            Err(error) => Err(guest.failed_in("`describe`", error)),
        }
    }

    /// Whether the plugin's runtime calls WASI when no step has asked it to.
    pub fn calls_wasi_unasked(program: &Program) -> Result<bool, Stop> {
        let mut guest = Self::instantiate(program, World::default())?;
        let describe: Describe = guest.function(program.exports.describe)?;
        // Some start only at the first call. Its failure is reported when the manifest is read.
        let _ = describe.call(&mut guest.store, ());
        Ok(guest.world().was_called())
    }

    fn instantiate(program: &Program, world: World) -> Result<Self, Stop> {
        let mut store = Guard::store(&program.sandbox, program.exports.driver.is_some(), world);
        store.set_hostcall_fuel(MANIFEST_BYTES);
        let instance = program
            .linked
            .instantiate(&mut store)
            .map_err(|error| stop("starting", explain(error, store.data(), None)))?;
        let mut guest = Self {
            store,
            instance,
            crash_note: None,
        };
        if let Some(export) = program.exports.crash_note {
            let view = guest.function(export)?.call(&mut guest.store, ());
            let (view,) = view.map_err(|error| guest.failed_in("`crash-note`", error))?;
            guest.crash_note = Some(view);
        }
        Ok(guest)
    }

    pub fn function<P, R>(&mut self, export: ComponentExportIndex) -> Result<TypedFunc<P, R>, Stop>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        (self.instance.get_typed_func(&mut self.store, export)).map_err(|error| {
            Stop::Unusable(format!(
                "its functions differ from the contract ({error:#}); \
                 build it against the current plugin.wit"
            ))
        })
    }

    /// What an error from a call means for the record that was running.
    pub fn fault(&self, error: wasmtime::Error) -> Result<Fault, Stop> {
        let note = self.crash_note.as_ref().and_then(|view| {
            let text = view.as_le_slice(&self.store).split(|&b| b == 0).next()?;
            (!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned())
        });
        explain(error, self.store.data(), note)
    }

    /// Bounds what the host copies out of a step: its result, and the arguments of imports.
    pub fn limit_lifting(&mut self) {
        let limit = self.store.data().limits.record_bytes;
        self.store.set_hostcall_fuel(limit.max(ARGUMENT_BYTES));
    }

    pub fn world(&self) -> &World {
        &self.store.data().world
    }

    pub fn failed_in(&self, place: &str, error: wasmtime::Error) -> Stop {
        stop(place, self.fault(error))
    }
}

fn stop(place: &str, fault: Result<Fault, Stop>) -> Stop {
    match fault {
        Ok(fault) => Stop::Unusable(format!("it failed in {place}: {fault}")),
        Err(stop) => stop,
    }
}

fn explain(error: wasmtime::Error, guard: &Guard, note: Option<String>) -> Result<Fault, Stop> {
    let Fault { kind, cause } = classify(error, &guard.limits, note)?;
    Ok(Fault::new(kind, guard.world.with_printed(cause)))
}

fn classify(
    error: wasmtime::Error,
    limits: &crate::Limits,
    crash_note: Option<String>,
) -> Result<Fault, Stop> {
    if error.is::<Cancelled>() {
        Err(Stop::Cancelled)
    } else if let Some(fault) = error.downcast_ref::<Fault>() {
        Ok(fault.clone())
    } else if returned_too_much(&error) {
        Ok(Fault::too_large(Bytes(limits.record_bytes)))
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        let cause = crash_note.unwrap_or_else(|| trap.to_string());
        Ok(Fault::new(FailureKind::Trap, cause))
    } else {
        Ok(Fault::new(FailureKind::Trap, format!("{error:#}")))
    }
}

fn returned_too_much(error: &wasmtime::Error) -> bool {
    error.downcast_ref() == Some(&Trap::HostcallFuelExhausted)
}
