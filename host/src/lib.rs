//! Carries stored records from the version that they are in to the one that an application
//! expects, through a chain of sandboxed WebAssembly functions, all or nothing.
//!
//! ```
//! # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
//! use upcaster::{FileStore, Migrator};
//!
//! let migrator = Migrator::builder().plugins("migrations").build()?;
//!
//! // At start-up: every record, or none.
//! let report = migrator.migrate("player", &mut FileStore::json_lines("players.jsonl"))?;
//! assert_eq!(report.counts().changed, 1);
//!
//! // Or on read: one record.
//! let record = migrator.upcast("player", 1, br#"{"hp":75}"#)?;
//! assert_eq!(*record, *br#"{"health":75}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Migrator`] works on stores that you give it, and [`Project`] on those of an `upcaster.toml`.
//! The library prints nothing and installs no handler for Ctrl-C.
//!
//! # The examples
//!
//! They all have that `migrator`, and start with these files:
//!
//! | File | Holds |
//! | --- | --- |
//! | `migrations/player.json` | A plugin for the domain `player`: version 2 renames `hp` to `health`, and a down step renames it back |
//! | `players.jsonl` | The record `{"hp":75}`, stamped as version 1 |
//! | `upcaster.toml` | A project with that plugin, and that file as the store `players` |

#![deny(missing_docs)]

#[cfg(feature = "author")]
mod author;
mod batch;
mod cancel;
mod course;
mod declared;
mod derive;
mod edit;
mod engine;
mod error;
mod history;
mod layout;
mod legs;
mod limits;
mod locate;
mod manifest;
mod migrator;
mod originals;
mod os;
mod pipe;
mod pipeline;
mod plan;
mod plugin;
mod progress;
mod project;
mod registry;
mod report;
mod resolve;
mod route;
mod run;
mod sandbox;
mod sanity;
mod schema;
mod stamped;
pub mod store;
mod survey;
mod text;
mod upcast;
mod upcaster;
mod version;

#[cfg(feature = "author")]
pub use crate::author::{Built, Mismatch, PluginSource, TestResult, Tested};
pub use crate::cancel::Cancellation;
pub use crate::course::DomainVersion;
pub use crate::engine::Origin;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::history::{Action, Attempt, Diagnosis, DomainMove};
pub use crate::layout::{FieldChange, LayoutClass};
pub use crate::limits::{Bytes, Limits};
pub use crate::locate::Versioning;
pub use crate::manifest::StepType;
pub use crate::migrator::{Migrator, MigratorBuilder, PluginInfo};
pub use crate::plan::{
    BrokenRule, Infeasible, Plan, PlannedHop, StepInfo, Stitching, StorePlan, VersionPlan,
};
pub use crate::progress::Progress;
pub use crate::project::{Project, Request};
pub use crate::report::{
    Conflicts, Counts, Failure, FailureKind, Loss, LossCount, Printed, Report, RolledBack, Sample,
    Shortfall, StepReport, StoreReport, Suspect,
};
pub use crate::run::retention::Pruned;
pub use crate::run::{Job, Mode};
pub use crate::sandbox::Isolation;
pub use crate::store::files::{FileStore, MinGeneration, Selection, StampFile};
#[cfg(feature = "postgres")]
pub use crate::store::postgres::PostgresStore;
#[cfg(feature = "redb")]
pub use crate::store::redb::{RedbKey, RedbStore, RedbValue};
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use crate::store::sql::triggers::TriggerChoice;
#[cfg(feature = "sqlite")]
pub use crate::store::sqlite::SqliteStore;
pub use crate::text::{Count, Printable};
pub use crate::upcast::{Fate, Upcast};
pub use crate::upcaster::{Held, Upcaster};
pub use crate::version::Version;

/// The version of postgres whose clients [`PostgresStore`] takes.
#[cfg(feature = "postgres")]
pub use ::postgres;
/// The version of redb whose databases [`RedbStore`] takes.
#[cfg(feature = "redb")]
pub use ::redb;
/// The version of rusqlite whose connections [`SqliteStore`] takes.
#[cfg(feature = "sqlite")]
pub use ::rusqlite;
