//! The projects that faults are injected into.

use super::store::{Record, Shape, Store};

#[derive(Clone)]
pub struct Layout {
    pub name: &'static str,
    pub stores: Vec<Store>,
    /// Of the calls that change nothing, one in this many is failed.
    pub looks_per_fault: usize,
}

impl Layout {
    /// The heading under which its faults are counted.
    pub fn family(&self) -> &'static str {
        match &self.stores[..] {
            [store, ..] if store.shape == Shape::Redb => "redb",
            stores if stores.iter().all(Store::is_table) => "SQLite",
            [store] if store.shape == Shape::Lines => "JSON Lines",
            [_] => "Folder",
            _ => "All three",
        }
    }
}

const STAMP: bool = true;
const FIELD: bool = false;

pub fn all() -> Vec<Layout> {
    use Shape::*;
    let layout = |name, stores: &[(&'static str, Shape, bool, usize)]| {
        let stores = stores.iter();
        let stores = stores.map(|&(name, shape, stamped, size)| store(name, shape, stamped, size));
        let stores = stores.collect();
        Layout {
            name,
            stores,
            looks_per_fault: 1,
        }
    };
    // For layouts that read just as the smaller ones do, only for longer.
    let skimmed = |layout| Layout {
        looks_per_fault: 8,
        ..layout
    };
    let two_tables = [("left", Sqlite, STAMP, 5), ("right", Sqlite, FIELD, 5)];
    let redb_tables = [("left", Redb, STAMP, 5), ("right", Redb, FIELD, 5)];
    // Stores commit in the order of their names.
    let all_three = [
        ("events", Lines, STAMP, 3),
        ("items", Sqlite, STAMP, 3),
        ("notes", Folder, FIELD, 3),
    ];
    vec![
        // The slowest come first, so that the threads that share them finish together.
        skimmed(layout("all three", &all_three)),
        // More than 16 files change, so they are synced all at once.
        skimmed(layout("large folder", &[("notes", Folder, STAMP, 20)])),
        layout("folder", &[("notes", Folder, STAMP, 5)]),
        layout("folder with a field", &[("notes", Folder, FIELD, 5)]),
        layout("redb tables", &redb_tables),
        layout("two tables", &two_tables),
        layout("table", &[("items", Sqlite, STAMP, 16)]),
        layout("table with a field", &[("items", Sqlite, FIELD, 16)]),
        layout("WAL table", &[("items", SqliteWal, STAMP, 16)]),
        layout("WAL table with a field", &[("items", SqliteWal, FIELD, 16)]),
        layout("lines", &[("events", Lines, STAMP, 12)]),
        layout("lines with a field", &[("events", Lines, FIELD, 12)]),
    ]
}

pub fn named(name: &str) -> Layout {
    let layout = all().into_iter().find(|layout| layout.name == name);
    layout.unwrap()
}

impl Layout {
    /// The same stores, with this many records in each.
    pub fn with_size(mut self, size: usize) -> Self {
        for old in &mut self.stores {
            *old = store(old.name, old.shape, old.stamped, size);
        }
        self
    }

    /// The same stores, which must be stamped, with these records as they are before and after.
    pub fn with_records(mut self, records: impl IntoIterator<Item = (String, String)>) -> Self {
        let record = |(old, new)| Record {
            old,
            new: Some(new),
        };
        let records: Vec<_> = records.into_iter().map(record).collect();
        (self.stores.iter_mut()).for_each(|store| store.records.clone_from(&records));
        self
    }
}

fn store(name: &'static str, shape: Shape, stamped: bool, size: usize) -> Store {
    let records = (0..size).map(|number| record(number, stamped)).collect();
    Store {
        name,
        shape,
        stamped,
        records,
    }
}

/// Of every ten, one is left unchanged and one is dropped. In the rest, `n` counts migrations.
fn record(number: usize, stamped: bool) -> Record {
    let text = |version: u8, members: &str| {
        let filler = format!(r#""filler":"{number:0>120}""#);
        match stamped {
            true => format!("{{{members},{filler}}}"),
            false => format!(r#"{{"v":{version},{members},{filler}}}"#),
        }
    };
    let (old, new) = match number % 10 {
        1 => (text(3, r#""do":"keep""#), Some(text(3, r#""do":"keep""#))),
        2 => (text(1, r#""do":"drop""#), None),
        _ => (text(1, r#""a":1,"n":0"#), Some(text(3, r#""b":1,"n":1"#))),
    };
    Record { old, new }
}
