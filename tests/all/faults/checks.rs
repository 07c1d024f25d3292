//! What must hold after any fault.

use serde_json::Value;

use super::image::{self, Image};
use super::power::{Cut, Recording};
use super::scenario::{LATER_WRITES, Operation, Scenario};
use super::store::{Contents, Shape, Side, Store};
use crate::support::Ran;

/// The error says which promise was broken.
pub type Checked<T = ()> = Result<T, String>;

pub const STATUS: &str = "status --json";

macro_rules! require {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)+));
        }
    };
}
pub(super) use require;

impl Scenario {
    /// Checks the stores as the operation, run from the start, has just left them.
    pub fn check_run(&mut self, ran: &Ran) -> Checked<Vec<Side>> {
        let origin = self.all_at(self.operation.origin());
        if matches!(ran.status, Some(0 | 1)) {
            // Not even a folder may be waiting for a recovery.
            let folders = self.stores().filter(|(_, store)| !store.is_table());
            for (place, _) in folders {
                (self.side(place)).map_err(|broken| format!("{broken}, after {}", ending(ran)))?;
            }
        }
        let sides = self.check_image(&Image::of(&self.root))?;
        self.check_exit(ran, &origin, &sides)?;
        Ok(sides)
    }

    /// Whether the operation's exit status tells the truth.
    pub fn check_exit(&self, ran: &Ran, before: &[Side], after: &[Side]) -> Checked {
        let goal = self.all_at(self.operation.goal());
        let truthful = match ran.status {
            Some(0) => after == goal,
            Some(1) => after == before,
            // There was no run left to roll back.
            Some(3) => before == goal && after == goal && self.operation != Operation::Migrate,
            Some(4) | None => true,
            Some(_) => false,
        };
        let mut stores = before.iter().zip(after);
        let undone = stores.any(|(before, after)| *before == goal[0] && after != before);
        require!(
            truthful && !undone && !panicked(ran),
            "the stores went from {before:?} to {after:?}, with {}",
            ending(ran)
        );
        Ok(())
    }

    /// `succeeded` is whether the recorded command ended by reporting the operation as done.
    pub fn check_cut(&mut self, recording: &Recording, cut: Cut, succeeded: bool) -> Checked {
        let sides = self.check_image(&recording.after(cut))?;
        let promised = succeeded && cut.at == recording.end();
        require!(
            !promised || sides == self.all_at(self.operation.goal()),
            "a reported success was undone: the stores are {sides:?}"
        );
        Ok(())
    }

    /// Requires that each store is whole, that the operation can be finished, and that it can
    /// then be reversed. Returns the side that each store was on.
    pub fn check_image(&mut self, image: &Image) -> Checked<Vec<Side>> {
        let fingerprint = image.fingerprint();
        if let Some(sides) = self.sound.get(&fingerprint) {
            return Ok(sides.clone());
        }
        let sides = self.check_whole(image)?;
        self.carry_out(self.operation, sides.clone())?;
        self.check_saves()?;
        self.carry_out(self.operation.reverse(), self.all_at(self.operation.goal()))?;
        self.check_history()?;
        self.sound.insert(fingerprint, sides.clone());
        Ok(sides)
    }

    fn stores(&self) -> impl Iterator<Item = (usize, &Store)> {
        self.layout.stores.iter().enumerate()
    }

    fn check_whole(&self, image: &Image) -> Checked<Vec<Side>> {
        image.lay(&self.root);
        let atomic = self.stores().filter(|(_, s)| s.shape != Shape::Folder);
        let at_once = atomic.map(|(place, _)| Ok((place, self.side(place)?)));
        let at_once = at_once.collect::<Checked<Vec<_>>>()?;
        if self.layout.stores.iter().any(Store::is_table) {
            // Reading has recovered the database, which upcaster must do for itself.
            image.lay(&self.root);
        }

        let status = self.succeed(STATUS)?.json();
        let sides = self.sides()?;
        self.check_nothing_pending()?;
        for (place, side) in at_once {
            require!(sides[place] == side, "opening a {side:?} store changed it");
        }
        for (place, store) in self.stores() {
            check_version(&status, store, sides[place])?;
        }
        let tables = self.stores().filter(|(_, store)| store.is_table());
        let tables: Vec<_> = tables.map(|(place, _)| sides[place]).collect();
        require!(
            tables.iter().all(|side| *side == tables[0]),
            "the tables of one database are {tables:?}"
        );
        Ok(sides)
    }

    fn sides(&self) -> Checked<Vec<Side>> {
        self.stores().map(|(place, _)| self.side(place)).collect()
    }

    fn side(&self, place: usize) -> Checked<Side> {
        let (store, expected) = (&self.layout.stores[place], &self.expected[place]);
        match store.read(&self.root)? {
            found if found == expected.old => Ok(Side::Old),
            found if found == expected.new_with_later_writes => Ok(Side::New),
            found => Err(format!(
                "`{}` is neither old ({}) nor new ({})",
                store.name,
                difference(&found, &expected.old),
                difference(&found, &expected.new_with_later_writes)
            )),
        }
    }

    /// Takes the stores from `sides` to the operation's goal.
    fn carry_out(&self, operation: Operation, sides: Vec<Side>) -> Checked {
        // A migration with nothing left to do must do nothing. A rollback would be refused.
        if operation == Operation::Migrate || sides.contains(&Side::New) {
            self.succeed(operation.command())?;
        }
        // Stores that were migrated by different runs take a rollback each.
        for _ in 1..sides.len() {
            if operation != self.operation
                && operation == Operation::Rollback
                && self.sides()?.contains(&Side::New)
            {
                self.succeed(operation.command())?;
            }
        }
        for (store, expected) in self.layout.stores.iter().zip(&self.expected) {
            let found = store.read(&self.root)?;
            let wanted = match operation.goal() {
                Side::Old => &expected.old,
                Side::New => &expected.new,
            };
            require!(
                found == *wanted,
                "after the next `{}`, {}",
                operation.name(),
                difference(&found, wanted)
            );
        }
        self.check_nothing_pending()
    }

    fn check_saves(&self) -> Checked {
        if self.operation != Operation::ForcedRollback {
            return Ok(());
        }
        let image = Image::of(&self.root);
        for store in &self.layout.stores {
            for mark in LATER_WRITES {
                require!(
                    image.holds(&[store.name, ".saved"], mark),
                    "`{}` has lost the record {mark}",
                    store.name
                );
            }
        }
        Ok(())
    }

    /// However many attempts failed, each thing was done once.
    fn check_history(&self) -> Checked {
        let history = self.succeed("history --json")?.json();
        let wanted: &[&str] = match self.operation {
            Operation::Migrate => &["migrate", "rollback"],
            _ => &["migrate", "rollback", "migrate"],
        };
        for store in &self.layout.stores {
            let done = (history.as_array().unwrap().iter().rev())
                .filter(|entry| entry["store"] == store.name && entry["failure"].is_null())
                .filter_map(|entry| entry["action"].as_str().filter(|action| *action != "stamp"));
            let done: Vec<_> = done.collect();
            require!(
                done == wanted,
                "the history of `{}` is {done:?}",
                store.name
            );
        }
        Ok(())
    }

    pub fn check_nothing_pending(&self) -> Checked {
        let mut paths = image::walk(&self.root).into_keys();
        match paths.find(|path| path.ends_with("pending")) {
            Some(path) => Err(format!("{} is left over", path.display())),
            None => Ok(()),
        }
    }

    pub fn succeed(&self, command: &str) -> Checked<Ran> {
        let ran = self.site.run(command);
        require!(
            ran.status == Some(0),
            "the next `{command}` ended with {}",
            ending(&ran)
        );
        Ok(ran)
    }
}

/// Whether `status` gives the store the version that goes with `side`.
pub fn check_version(status: &Value, store: &Store, side: Side) -> Checked {
    let mut entries = status["stores"].as_array().unwrap().iter();
    let entry = entries.find(|entry| entry["store"] == store.name).unwrap();
    let version = if side == Side::Old { 1 } else { 3 };
    let lowest = &entry["versions"][0]["version"];
    require!(
        entry["refusal"].is_null()
            && *lowest == version
            && entry["stamp"].as_i64() == store.stamped.then_some(version)
            && entry["pending"] == (side == Side::Old),
        "`{}` is {side:?}, but has stamp {}, version {lowest} and refusal {}",
        store.name,
        entry["stamp"],
        entry["refusal"]
    );
    Ok(())
}

pub fn panicked(ran: &Ran) -> bool {
    ran.status == Some(101) || ran.stderr.contains("panicked")
}

/// How a command ended, in one line.
pub fn ending(ran: &Ran) -> String {
    let status = (ran.status).map_or("a signal".to_owned(), |status| format!("exit {status}"));
    let said = format!("{}{}", ran.stdout, ran.stderr);
    let complaint = ["panicked", "error"]
        .iter()
        .find_map(|word| said.find(word));
    let words = said[complaint.unwrap_or(said.len())..].split_whitespace();
    format!("{status} {}", words.take(60).collect::<Vec<_>>().join(" "))
}

fn difference(found: &Contents, wanted: &Contents) -> String {
    let mut keys = found.keys().chain(wanted.keys());
    let key = keys
        .find(|key| found.get(*key) != wanted.get(*key))
        .unwrap();
    match found.get(key) {
        Some(text) => format!("{key} holds {:?}", String::from_iter(text.chars().take(40))),
        None => format!("{key} is missing"),
    }
}
