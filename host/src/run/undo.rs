//! Undoing a migration in one store, without destroying anything that was written after it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::log::Log;
use super::matcher::{Match, Matcher};
use super::retention::suffix;
use super::{Turn, images, keeping, snapshot};
use crate::batch::{Batch, Change, Changes, FULL_RECORDS, Outcomes, Record, State};
use crate::cancel::Cancellation;
use crate::error::{Error, ErrorKind, Result};
use crate::history::{Action, Attempt, RunId, Stamp, in_effect};
use crate::limits::LARGEST_RECORD;
use crate::originals::{Fate, Position, Reader, digest};
use crate::progress::Progress;
use crate::report::{Conflicts, Counts, RolledBack};
use crate::store::{Opening, Receipt, RecordKind, Store};
use crate::text::hex;

pub fn undo(turn: &mut Turn, id: &RunId, migration: &Attempt, force: bool) -> Result<RolledBack> {
    let stem = begin(turn, id, migration)?;
    let folder = turn.store().private_folder();
    let originals = |store: &mut dyn Store| keeping::open(store, migration, suffix::ORIGINALS);
    let saves = format!("{stem}.{}", suffix::SAVED_RECORDS);
    let (kind, method) = (
        turn.store().record_kind(),
        Method::of(turn.store(), migration),
    );
    let keys_may_have_moved = turn.store().key_epoch()? != migration.key_epoch;
    if keys_may_have_moved
        && !force
        && method != Method::Snapshot
        && has_twins(originals(turn.store())?, method)?
    {
        return Err(Error::refused(format!(
            "{RENUMBERED}, and the run made different rows alike, so their order cannot be \
             checked; if no row was deleted since, use `--force`"
        )));
    }
    if method.has_images() {
        images::relation(turn.store())?.show_images(true)?;
    }
    let mut matcher = Matcher::new(originals(turn.store())?, kind);
    if let Some(bytes) = (migration.batches).and_then(|batches| batches.first_pass_bytes) {
        matcher.note_later_passes(Position::of_block(bytes))?;
    }
    let mut undoing = Undoing {
        method,
        spared: HashSet::new(),
        matcher,
        saves: Log::new(folder.clone().map(|folder| (folder, saves.clone()))),
        store: turn.job.store,
        migration,
        kind,
        force,
        keys_may_have_moved,
        conflicts: Conflicts::default(),
        left: Conflicts::default(),
        retries: Vec::new(),
        counts: Counts::default(),
    };
    if method != Method::Files {
        undoing.restore_records(&turn.opening)?;
    }
    undoing.find_deleted()?;
    let store = &turn.job.name;
    turn.opening.observer.tell(Progress::Finishing { store });
    if method == Method::Snapshot {
        undoing.undo_sql(&turn.opening.cancellation)?;
    }
    let saves_files = undoing.may_write() && undoing.restore_rest()?;
    if !undoing.may_write() {
        return Err(ErrorKind::Conflicts(undoing.conflicts).into());
    }
    undoing.store.settle()?;

    let saved = undoing.saves.finish()?;
    let saved_in_store = match &saved {
        Some(file) => keeping::copy_to_vault(undoing.store, &saves, file)?,
        None => None,
    };
    let saved_files = (folder.filter(|_| saves_files))
        .map(|folder| (folder.path()).join(format!("{stem}.{}", suffix::SAVED_FILES)));
    if let Some(attempt) = &mut turn.attempt {
        attempt.counts = undoing.counts;
    }
    Ok(RolledBack {
        store: turn.job.name.clone(),
        undone: migration.clone(),
        conflicts: undoing.conflicts,
        left: undoing.left,
        saved: saved.or(saved_files),
        saved_in_store,
    })
}

const RENUMBERED: &str = "the table has no primary key, and VACUUM may have renumbered its rows";

/// What tells of later writes, and what brings the records back.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Each record's digest, and its original or, for lines and files, the store's old files.
    Records,
    /// The same, with images of whole rows for records.
    Images,
    /// The run had SQL steps. Images are only checked, and the rows then come from its snapshot.
    Snapshot,
    /// The run kept no digests, so there are only the store's old files and their hashes.
    Files,
}

impl Method {
    fn of(store: &mut dyn Store, migration: &Attempt) -> Self {
        match store.record_kind() {
            _ if !migration.sql.is_empty() => Self::Snapshot,
            _ if images::has_rows(store) => Self::Images,
            RecordKind::Fixed => Self::Files,
            RecordKind::File if migration.batches.is_some() => Self::Files,
            _ => Self::Records,
        }
    }

    fn has_images(self) -> bool {
        matches!(self, Self::Images | Self::Snapshot)
    }

    fn digest(self, body: &[u8], tag: u8) -> u64 {
        match self.has_images() {
            true => images::digest_of(Record {
                body,
                tag,
                ..Record::default()
            }),
            false => digest(body),
        }
    }
}

/// Sets up what is to be committed, and returns the stem of its files.
fn begin(turn: &mut Turn, id: &RunId, migration: &Attempt) -> Result<String> {
    let attempt = turn.attempt(id, Action::Rollback)?;
    attempt.from.clone_from(&migration.to);
    attempt.to.clone_from(&migration.from);
    let [before, after] = migration.moves();
    if !migration.domains.is_empty() {
        let domains: Vec<_> = migration
            .domains
            .iter()
            .map(|one| one.domain.clone())
            .collect();
        attempt.set_moves(&domains, &after, &before);
    }
    let stem = attempt.stem();
    if let Some(then) = migration
        .scope
        .as_ref()
        .filter(|_| attempt.scope != migration.scope)
    {
        return Err(Error::refused(format!(
            "the run was on the records with {then}; set that again to roll it back"
        )));
    }
    if in_effect(&turn.history).last() != Some(&migration) {
        return Err(Error::refused(
            "another process has just migrated it or rolled it back; see `upcaster history`",
        ));
    }
    if let Some(stamp) = turn.store().stamp()?.filter(|_| migration.from.len() == 1) {
        turn.stamp = Stamp::of(stamp.versions().into_iter().chain(before).collect());
    }
    Ok(stem)
}

/// Whether the run gave two different records the same content. Otherwise, matching digests
/// prove that each key still has its own record.
fn has_twins(mut originals: Reader, method: Method) -> Result<bool> {
    let (mut position, mut seen) = (Position::FIRST, HashMap::new());
    while let Some((original, next)) = originals.get(position)? {
        let before = match original.fate {
            Fate::Changed => Some(method.digest(original.body, original.tag)),
            Fate::Unchanged => Some(original.digest),
            Fate::Dropped | Fate::Skipped => None,
        };
        if before.is_some_and(|before| *seen.entry(original.digest).or_insert(before) != before) {
            return Ok(true);
        }
        position = next;
    }
    Ok(false)
}

/// A line of the save file. `member` holds the bytes as text, or with `_hex` as hex.
fn save_line(key: &str, was: &str, member: &str, bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) => json!({ "key": key, "was": was, member: text }),
        Err(_) => json!({ "key": key, "was": was, format!("{member}_hex"): hex(bytes) }),
    }
}

fn row(remains: &str) -> Value {
    serde_json::from_str(remains).unwrap_or(json!(remains))
}

struct Undoing<'a> {
    store: &'a mut dyn Store,
    migration: &'a Attempt,
    kind: RecordKind,
    force: bool,
    keys_may_have_moved: bool,
    method: Method,
    /// Under [`Method::Snapshot`], the keys of the rows that are to stay as they are.
    spared: HashSet<String>,
    matcher: Matcher,
    conflicts: Conflicts,
    left: Conflicts,
    saves: Log,
    /// Changes that the store rejected.
    retries: Vec<Changes>,
    counts: Counts,
}

impl Undoing<'_> {
    fn may_write(&self) -> bool {
        self.force || self.conflicts.count == 0
    }

    fn restore_records(&mut self, opening: &Opening) -> Result<()> {
        let (store, total) = (&opening.store, self.migration.counts.records());
        let writes_records = self.kind != RecordKind::Line && self.method != Method::Snapshot;
        let new_batch = || Batch::new(FULL_RECORDS, LARGEST_RECORD);
        let (mut batch, mut outcomes, mut done) = (new_batch(), Outcomes::default(), 0);
        loop {
            batch.clear();
            self.store.read(&mut batch)?;
            if batch.is_end() {
                return Ok(());
            }
            images::check(&batch)?;
            outcomes.reset(&batch, 0);
            for place in 0..batch.len() {
                self.decide(batch.record(place), place, &mut outcomes)?;
            }
            done += batch.len() as u64;
            if writes_records && self.may_write() {
                let changes = Changes {
                    batch: Arc::new(batch),
                    outcomes,
                };
                for (place, _) in self.write(&changes)? {
                    self.retries.push(changes.only(place));
                }
                // Memory that is freed goes back to the system, which is slow to provide it again.
                batch = Arc::into_inner(changes.batch).unwrap_or_else(new_batch);
                outcomes = changes.outcomes;
            }
            opening.cancellation.check()?;
            (opening.observer).tell(Progress::Records { store, done, total });
        }
    }

    fn decide(&mut self, record: Record, place: usize, outcomes: &mut Outcomes) -> Result<()> {
        let now = self.method.digest(record.body, record.tag);
        let (conflict, undone) = match self.matcher.find(record.key, now)? {
            Match::At(position) => {
                let original = self.matcher.get(position)?;
                let changed = original.fate == Fate::Changed;
                if changed && self.kind == RecordKind::Value {
                    outcomes.replace_tagged(place, original.body, original.tag);
                }
                self.counts.changed += u64::from(changed);
                self.counts.unchanged += u64::from(!changed);
                ((original.digest != now).then_some("edited"), changed)
            }
            Match::Skipped => (Some("edited"), false),
            // The application was free to write, and such a record says which version it is in.
            Match::None if self.migration.batches.is_some() => (None, false),
            Match::None if self.kind == RecordKind::Line => {
                (Some("added or edited"), self.migration.counts.written() > 0)
            }
            Match::None => {
                outcomes.states[place] = State::Dropped;
                self.counts.dropped += 1;
                (Some("added"), true)
            }
        };
        let Some(conflict) = conflict else {
            return Ok(());
        };
        self.note(record.key, conflict, undone)?;
        // `undo_sql` may change a row that is otherwise left alone.
        let may_change = undone || self.method == Method::Snapshot;
        if may_change && self.force && self.kind == RecordKind::Value {
            self.save(record.key, conflict, "record", record.body)?;
        }
        Ok(())
    }

    fn save(&mut self, key: &str, was: &str, member: &str, body: &[u8]) -> Result<()> {
        if !self.method.has_images() {
            return self.saves.add(&save_line(key, was, member, body));
        }
        let remains = images::relation(self.store)?.remains(body);
        (self.saves).add(&json!({ "key": key, "was": was, member: row(&remains) }))
    }

    fn note(&mut self, key: &str, conflict: &'static str, undone: bool) -> Result<()> {
        if self.keys_may_have_moved && conflict != "added" {
            return Err(Error::refused(format!(
                "row {key} is not as the run left it; {RENUMBERED}, so originals could land in the \
                 wrong ones. Not even `--force` allows that; restore a backup instead"
            )));
        }
        self.conflicts.add(key, conflict);
        if !undone {
            self.left.add(key, conflict);
            if self.force && self.method == Method::Snapshot {
                self.spared.insert(key.to_owned());
            }
        }
        Ok(())
    }

    /// Returns what the store rejected.
    fn write(&mut self, changes: &Changes) -> Result<Vec<(usize, String)>> {
        let mut receipt = Receipt::default();
        if changes.iter().any(|(_, change)| change != Change::Keep) {
            self.store.write(changes, &mut receipt)?;
        }
        for (place, remains) in receipt.remains {
            (self.saves).add(&json!({ "key": changes.record(place).key, "row": row(&remains) }))?;
        }
        Ok(receipt.rejected)
    }

    fn find_deleted(&mut self) -> Result<()> {
        for position in self.matcher.unmatched()? {
            let original = self.matcher.get(position)?;
            let key = String::from_utf8_lossy(original.key).into_owned();
            let changed = original.fate == Fate::Changed;
            let body = original.body.to_vec();
            let undone = match self.kind {
                RecordKind::Line | RecordKind::Fixed => self.migration.counts.written() > 0,
                RecordKind::File => changed,
                // The rest of its row went with it, or it was set to NULL on purpose.
                RecordKind::Value => false,
            };
            self.note(&key, "deleted", undone)?;
            if self.force && changed && !undone && self.method != Method::Snapshot {
                self.save(&key, "deleted", "original", &body)?;
            }
        }
        Ok(())
    }

    fn undo_sql(&mut self, cancellation: &Cancellation) -> Result<()> {
        let (migration, saves) = (self.migration, &mut self.saves);
        let relation = images::relation(self.store)?;
        let mut save =
            |table: &str, remains: &str| saves.add(&json!({ "table": table, "row": row(remains) }));
        for table in relation.written_since(migration.number, self.force.then_some(&mut save))? {
            self.conflicts
                .add(&table, "a table that `undo_sql` changes, edited");
        }
        if !self.may_write() {
            return Ok(());
        }
        let (spared, saves) = (&self.spared, &mut self.saves);
        let mut save = |key: &str, remains: &str| {
            saves.add(&json!({ "key": key, "was": "left as it is", "original": row(remains) }))
        };
        images::relation(self.store)?.undo_sql(migration.number, &mut |store| {
            let rows = keeping::open(store, migration, suffix::SNAPSHOT)?;
            snapshot::restore(store, rows, spared, cancellation, &mut save)
        })
    }

    /// Returns whether the store will save files that were changed since.
    fn restore_rest(&mut self) -> Result<bool> {
        // A unique value that one row gave up may have been taken by a later one. Backwards is
        // the order in which each is free again.
        while let Some(changes) = self.retries.pop() {
            if let Some((_, cause)) = self.write(&changes)?.pop() {
                let key = changes.record(0).key;
                return Err(snapshot::cannot_restore(key, &cause));
            }
        }
        for position in std::mem::take(&mut self.matcher.dropped).into_iter().rev() {
            let original = self.matcher.get(position)?;
            let [key, remains] = [original.key, original.body]
                .map(|text| String::from_utf8_lossy(text).into_owned());
            if let Some(cause) = self.store.reinsert(&key, &remains)? {
                self.note(&key, "dropped, and cannot come back", false)?;
                if self.force {
                    self.saves
                        .add(&json!({ "key": key, "was": cause, "row": row(&remains) }))?;
                }
            }
        }
        self.counts.changed += match self.method {
            Method::Files => self.migration.counts.written(),
            _ => self.migration.counts.dropped,
        };
        if self.kind == RecordKind::Value {
            return Ok(false);
        }
        let changed_since = self.store.restore_files(self.migration)?;
        if self.conflicts.count == 0 {
            let what = match self.kind {
                RecordKind::Line => "its order or layout changed",
                _ => "edited",
            };
            (changed_since.iter()).for_each(|file| self.conflicts.add(file, what));
        }
        Ok(!changed_since.is_empty() || self.counts.dropped > 0)
    }
}
