//! Finds the tables of a database that could hold records.

use std::path::Path;

use super::RedbStore;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::store::{Access, Batch, Store};

/// How every redb database begins.
pub const MAGIC: &[u8] = b"redb\x1a\n\xa9\r\n";

/// A table that is not empty, and whose types the command knows.
pub struct Sampled {
    pub table: String,
    pub holds_text: bool,
    pub values: Vec<Vec<u8>>,
}

/// Takes up to `samples` values from the start of each.
pub fn sample_tables(file: &Path, samples: usize) -> Result<Vec<Sampled>> {
    let database = RedbStore::open(file, "")?;
    if !database.shared.borrow_mut().try_begin(Access::Read)? {
        return Err(Error::storage(format!(
            "another process has {} open for writing; stop it, and run again",
            file.display()
        )));
    }
    let tables = database.shared.borrow().tables()?;
    let mut found = Vec::new();
    for table in tables {
        let mut store = database.sibling_named(&table);
        store.types = match store.find_types() {
            Err(error) if matches!(error.kind(), ErrorKind::Usage(_)) => continue,
            types => types?,
        };
        let mut batch = Batch::new(samples, Limits::default().record_bytes);
        store.read(&mut batch)?;
        found.extend((batch.len() > 0).then(|| Sampled {
            table,
            holds_text: store.types.is_some_and(|types| !types.can_hold(b"\xff")),
            values: (0..batch.len()).map(|at| batch.body(at).to_vec()).collect(),
        }));
    }
    Ok(found)
}
