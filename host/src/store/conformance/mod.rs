//! The tests that every [`Store`] must pass. Call [`check`] from a test of your own.

use std::thread;

use super::Store;
use crate::{Action, ErrorKind, Job, Migrator, Mode, Report, Result, RolledBack, Version};

/// One store, as the application that owns it sees it. It has a stamp and no version field.
///
/// Records are short ASCII text, and no two in a store are the same.
pub trait Fixture: Sync {
    /// A new handle on the store, as another process would get.
    fn open(&self) -> Box<dyn Store + '_>;

    /// Adds these records under new keys.
    fn add(&self, records: &[String]);

    /// Gives one record new content under the same key, or deletes it.
    fn edit(&self, old: &str, new: Option<&str>);

    /// Every record, in the order of adding.
    fn records(&self) -> Vec<String>;
}

/// Runs every test, each on a new and empty store.
///
/// # Panics
///
/// If the store fails one.
pub fn check<F: Fixture>(new_store: impl Fn() -> F) {
    let manifest = r#"{"name": "test", "compatibility": {"migration_steps": [
        {"from_version": 1, "to_version": 2, "drops": true},
        {"from_version": 2, "to_version": 3, "drops": true}]}}"#;
    let text = include_str!("plugin.wat")
        .replace("MANIFEST\\", &format!("{}\\", manifest.escape_default()));
    let plugin = wat::parse_str(text).expect("the suite's plugin is valid");
    let migrator = Migrator::builder().plugin_bytes("test", plugin).cache(None);
    let migrator = &migrator.build().expect("the suite's plugin loads");
    let tests: [fn(&Trial); 10] = [
        an_empty_store_is_stamped,
        records_without_a_stamp_are_refused,
        every_record_is_migrated_once,
        one_failure_changes_nothing,
        a_dry_run_changes_nothing,
        rollback_goes_back_run_by_run,
        rollback_refuses_later_writes,
        a_forced_rollback_saves_later_writes,
        pruned_runs_cannot_be_rolled_back,
        runs_that_start_together_migrate_once,
    ];
    for test in tests {
        let fixture = &new_store();
        test(&Trial { migrator, fixture });
    }
}

struct Trial<'a> {
    migrator: &'a Migrator,
    fixture: &'a dyn Fixture,
}

impl Trial<'_> {
    fn with_job<T>(&self, action: impl FnOnce(Job) -> T) -> T {
        action(Job::new("test", &mut *self.fixture.open()))
    }

    /// Enough records for several batches: some to change, some to keep and some to drop.
    fn fill(&self, count: usize) -> Vec<String> {
        let kinds = ["change", "keep", "change", "drop", "change"];
        let records: Vec<_> = (0..count)
            .map(|n| format!("{} {n}", kinds[n % 5]))
            .collect();
        self.fixture.add(&records);
        (self.migrator.stamp("test", &mut *self.fixture.open(), 1)).expect("stamping works");
        records
    }

    fn run(&self, to: u64, mode: Mode) -> Result<Report> {
        self.with_job(|job| self.migrator.run(&mut [job.to(to)], mode))
    }

    #[track_caller]
    fn migrate(&self, to: u64) -> Report {
        self.run(to, Mode::Commit).expect("migrating works")
    }

    fn rollback(&self, force: bool) -> Result<RolledBack> {
        self.with_job(|job| {
            let jobs = &mut [job];
            let run = self.migrator.last_run(jobs)?;
            Ok(self.migrator.rollback(jobs, &run, force)?.remove(0))
        })
    }

    /// Each attempt's action, and whether it succeeded.
    fn history(&self) -> Vec<(Action, bool)> {
        let history = self.with_job(|mut job| self.migrator.history(&mut job));
        let history = history.expect("the history can be read").into_iter();
        history
            .map(|attempt| (attempt.action, attempt.failure.is_none()))
            .collect()
    }

    #[track_caller]
    fn expect(&self, version: u64, records: &[String]) {
        assert_eq!(self.fixture.records(), records, "the records");
        let status = self.with_job(|job| self.migrator.status(&mut [job]));
        let stamp = status
            .expect("the status can be read")
            .stores
            .remove(0)
            .stamp;
        assert_eq!(stamp, Some(Version::from(version)), "the stamp");
    }
}

fn after(hops: usize, records: &[String]) -> Vec<String> {
    let kept = records.iter().filter(|record| !record.starts_with('d'));
    let marks = |record: &String| "!".repeat(if record.starts_with('k') { 0 } else { hops });
    kept.map(|record| record.clone() + &marks(record)).collect()
}

fn an_empty_store_is_stamped(trial: &Trial) {
    trial.migrate(3);
    let current = ["current".to_owned()];
    trial.fixture.add(&current);
    assert!(
        trial.migrate(3).stores.is_empty(),
        "a second run does nothing"
    );
    trial.expect(3, &current);
}

fn records_without_a_stamp_are_refused(trial: &Trial) {
    let records = ["change".to_owned()];
    trial.fixture.add(&records);
    let refused = trial.run(3, Mode::Commit);
    assert!(refused.is_err_and(|error| matches!(error.kind(), ErrorKind::NoStamp)));
    assert_eq!(trial.history(), [], "a refusal leaves no history");
    (trial.migrator.adopt("test", &mut *trial.fixture.open(), 2)).expect("adopting works");
    trial.expect(3, &after(1, &records));
}

fn every_record_is_migrated_once(trial: &Trial) {
    let records = trial.fill(1500);
    let counts = trial.migrate(3).counts();
    assert_eq!(
        (counts.changed, counts.unchanged, counts.dropped),
        (900, 300, 300)
    );
    assert!(
        trial.migrate(3).stores.is_empty(),
        "a second run does nothing"
    );
    trial.expect(3, &after(2, &records));
    let newer = trial.run(2, Mode::Commit);
    assert!(newer.is_err_and(|error| matches!(error.kind(), ErrorKind::Newer { .. })));
    assert_eq!(
        trial.history(),
        [(Action::Stamp, true), (Action::Migrate, true)]
    );
}

fn one_failure_changes_nothing(trial: &Trial) {
    let mut records = trial.fill(200);
    records.push("error".to_owned());
    trial.fixture.add(&records[200..]);
    let failed = trial.run(3, Mode::Commit);
    assert!(failed.is_err_and(|error| matches!(error.kind(), ErrorKind::RecordsFailed(_))));
    trial.expect(1, &records);
    assert_eq!(trial.history().last(), Some(&(Action::Migrate, false)));

    trial.fixture.edit("error", None);
    trial.migrate(3);
    trial.expect(3, &after(2, &records[..200]));
}

fn a_dry_run_changes_nothing(trial: &Trial) {
    let records = trial.fill(50);
    let report = trial.run(3, Mode::DryRun).expect("a dry run works");
    assert_eq!(report.counts().changed, 30);
    trial.expect(1, &records);
    assert_eq!(trial.history().len(), 1, "a dry run leaves no history");
}

fn rollback_goes_back_run_by_run(trial: &Trial) {
    let records = trial.fill(200);
    trial.migrate(2);
    trial.migrate(3);
    trial.rollback(false).expect("rolling back works");
    trial.expect(2, &after(1, &records));
    trial.rollback(false).expect("rolling back again works");
    trial.expect(1, &records);
    assert!(trial.rollback(false).is_err_and(|error| error.is_refusal()));
    trial.migrate(3);
    trial.expect(3, &after(2, &records));
}

fn rollback_refuses_later_writes(trial: &Trial) {
    let records = trial.fill(50);
    trial.migrate(2);
    let refuses = |what: &str| {
        let now = trial.fixture.records();
        match trial.rollback(false).as_ref().map_err(crate::Error::kind) {
            Err(ErrorKind::Conflicts(conflicts)) => assert_eq!(conflicts.count, 1, "{what}"),
            other => panic!("{what} was no conflict: {other:?}"),
        }
        trial.expect(2, &now);
    };
    for (old, what) in [
        ("change 2!", "an edit"),
        ("keep 6", "an edit of an unchanged record"),
    ] {
        trial.fixture.edit(old, Some("later"));
        refuses(what);
        trial.fixture.edit("later", Some(old));
    }
    trial.fixture.add(&["later".to_owned()]);
    refuses("an addition");
    trial.fixture.edit("later", None);
    trial
        .rollback(false)
        .expect("rolling back works once the writes are undone");
    trial.expect(1, &records);

    trial.migrate(2);
    trial.fixture.edit("keep 11", None);
    refuses("a deletion");
}

fn a_forced_rollback_saves_later_writes(trial: &Trial) {
    let records = trial.fill(50);
    trial.migrate(2);
    trial.fixture.edit("change 2!", Some("later edit"));
    trial.fixture.add(&["later addition".to_owned()]);
    let saved = trial.rollback(true).expect("forcing works").saved;
    trial.expect(1, &records);

    // Neither later runs nor their tidying may delete a save.
    trial.migrate(3);
    let saved = saved.expect("the later writes are saved");
    let files = std::fs::read_dir(&saved).into_iter().flatten().flatten();
    let files = files.map(|file| file.path()).chain([saved]);
    let text: String = files
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .collect();
    assert!(
        text.contains("later edit") && text.contains("later addition"),
        "saved: {text}"
    );
}

fn pruned_runs_cannot_be_rolled_back(trial: &Trial) {
    let records = trial.fill(20);
    trial.migrate(2);
    trial.migrate(3);
    let pruned = trial.with_job(|mut job| trial.migrator.prune(&mut job, 1, false));
    assert_eq!(pruned.expect("pruning works").runs, 1);
    trial
        .rollback(false)
        .expect("the run that was kept rolls back");
    assert!(trial.rollback(false).is_err_and(|error| error.is_refusal()));
    trial.expect(2, &after(1, &records));
}

fn runs_that_start_together_migrate_once(trial: &Trial) {
    let records = trial.fill(200);
    let migrated: usize = thread::scope(|scope| {
        let runs = [(); 4].map(|()| scope.spawn(|| trial.migrate(3).stores.len()));
        runs.map(|run| run.join().expect("every run succeeds"))
            .iter()
            .sum()
    });
    assert_eq!(migrated, 1, "the runs that did the work");
    trial.expect(3, &after(2, &records));
}
