//! A project that is about to undergo one operation, and the ways to run it.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::call::Call;
use super::fault::{Fault, Injector};
use super::image::Image;
use super::layouts::Layout;
use super::power::Recording;
use super::recorder::Recorder;
use super::store::{Contents, Shape, Side, Store};
use super::tracer::{Verdict, trace};
use crate::support::{Ran, Site};

/// What the application writes after the migration, for a forced rollback to save.
pub const LATER_WRITES: [&str; 2] = ["edited-since", "added-since"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Migrate,
    Rollback,
    ForcedRollback,
}

impl Operation {
    pub const ALL: [Self; 3] = [Self::Migrate, Self::Rollback, Self::ForcedRollback];

    pub fn name(self) -> &'static str {
        self.command().trim_end_matches(" --yes")
    }

    pub fn command(self) -> &'static str {
        match self {
            Self::Migrate => "migrate --yes",
            Self::Rollback => "rollback --yes",
            Self::ForcedRollback => "rollback --force --yes",
        }
    }

    pub fn origin(self) -> Side {
        self.reverse().goal()
    }

    pub fn goal(self) -> Side {
        match self {
            Self::Migrate => Side::New,
            _ => Side::Old,
        }
    }

    pub fn reverse(self) -> Self {
        match self {
            Self::Migrate => Self::Rollback,
            _ => Self::Migrate,
        }
    }
}

/// What one store may hold.
pub struct Expected {
    pub old: Contents,
    pub new: Contents,
    /// The same as `new`, except before a forced rollback.
    pub new_with_later_writes: Contents,
}

pub struct Scenario {
    pub layout: Layout,
    pub operation: Operation,
    pub site: Site,
    /// The folder that the stores are in.
    pub root: PathBuf,
    pub start: Image,
    pub expected: Vec<Expected>,
    /// Each store's side in the images that have passed every check, by fingerprint.
    pub sound: HashMap<u64, Vec<Side>>,
    _disk: TempDir,
}

/// One run, and all that it did.
pub struct Recorded {
    pub ran: Ran,
    pub calls: Vec<Call>,
    pub recording: Recording,
}

impl Scenario {
    pub fn new(layout: Layout, operation: Operation) -> Self {
        // In memory if possible. Durability is the model's business, and real syncs are slow.
        let disk = (TempDir::new_in("/dev/shm").or_else(|_| TempDir::new())).unwrap();
        let root = disk.path().canonicalize().unwrap().join("stores");
        fs::create_dir(&root).unwrap();
        let settings = layout.stores.iter().map(|store| store.settings(&root));
        let mut scenario = Self {
            site: Site::new("probe", &settings.collect::<String>()),
            layout,
            operation,
            root,
            start: Image::default(),
            expected: Vec::new(),
            sound: HashMap::new(),
            _disk: disk,
        };
        scenario.prepare();
        scenario
    }

    fn prepare(&mut self) {
        for store in &self.layout.stores {
            store.write(&self.root, &store.texts(Side::Old));
        }
        for store in self.layout.stores.iter().filter(|store| store.stamped) {
            self.site.ok(&format!("stamp {} --at 1 --yes", store.name));
        }
        if self.operation != Operation::Migrate {
            self.site.ok(Operation::Migrate.command());
        }
        let expected = self
            .layout
            .stores
            .iter()
            .map(|store| self.go_on_using(store));
        self.expected = expected.collect();
        self.start = Image::of(&self.root);
    }

    /// What the application does between a migration and its rollback.
    fn go_on_using(&self, store: &Store) -> Expected {
        let mut texts = store.texts(Side::New);
        let new = store.contents(&texts);
        if self.operation == Operation::ForcedRollback {
            let later = LATER_WRITES.map(|mark| format!(r#"{{"v":3,"b":"{mark}"}}"#));
            texts.extend([0, store.records.len()].into_iter().zip(later));
            store.write(&self.root, &texts);
        }
        if self.operation != Operation::Migrate && store.shape == Shape::Folder {
            // Folders that the migration emptied are removed, so the rollback must make them.
            for number in 0..store.records.len() {
                let path = self.root.join(store.path(number));
                let folders = path.ancestors().skip(1);
                folders
                    .take(2)
                    .for_each(|folder| _ = fs::remove_dir(folder));
            }
        }
        Expected {
            old: store.contents(&store.texts(Side::Old)),
            new,
            new_with_later_writes: store.contents(&texts),
        }
    }

    pub fn name(&self) -> String {
        format!("{}, {}", self.layout.name, self.operation.name())
    }

    /// One side for each store.
    pub fn all_at(&self, side: Side) -> Vec<Side> {
        vec![side; self.layout.stores.len()]
    }

    /// Runs a command on the stores as they are.
    pub fn trace(&self, command: &str, decide: impl FnMut(Call) -> Verdict) -> Ran {
        trace(self.site.command(command), &self.root, decide)
    }

    /// Also returns the call that the fault struck, unless the run ended before it.
    pub fn inject(&self, from: &Image, command: &str, fault: Fault) -> (Ran, Option<Call>) {
        from.lay(&self.root);
        let mut injector = Injector::new(fault);
        let ran = self.trace(command, |call| injector.decide(&call));
        (ran, injector.struck)
    }

    /// Records the operation from the start, with nothing going wrong.
    pub fn record(&self) -> Recorded {
        let recorder = Recorder::start(&self.start, &self.root);
        let recorded = self.record_with(recorder, self.operation.command(), |_| Verdict::Allow);
        let ran = recorded.ran.exits(0);
        Recorded { ran, ..recorded }
    }

    pub fn record_with(
        &self,
        mut recorder: Recorder,
        command: &str,
        mut decide: impl FnMut(&Call) -> Verdict,
    ) -> Recorded {
        let mut calls = Vec::new();
        let ran = self.trace(command, |call| {
            let verdict = match decide(&call) {
                Verdict::Release => Verdict::Allow,
                other => other,
            };
            if matches!(verdict, Verdict::Allow | Verdict::Shorten(_)) {
                recorder.note(&call);
            }
            calls.push(call);
            verdict
        });
        Recorded {
            ran,
            calls,
            recording: recorder.finish(),
        }
    }
}
