//! Finds the columns of a database that look as if they hold records.

use std::path::Path;

use rusqlite::types::ValueRef;

use super::SqliteStore;
use super::table::{quote, rows};
use crate::error::Result;
use crate::store::sql::documents::{Documents, choose_documents, starts_as_json};

/// The columns whose first `samples` values are all blobs, or JSON objects or lists.
pub fn document_columns(file: &Path, samples: usize) -> Result<Vec<Documents>> {
    let session = SqliteStore::open_rows(file, "")?.session;
    let columns: Vec<(String, String)> = rows(
        &session,
        "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_xinfo(t.name, 'main') c
         WHERE t.schema = 'main' AND t.type = 'table' AND c.pk = 0 AND c.hidden = 0
           AND t.name NOT GLOB 'sqlite_*' AND t.name NOT GLOB 'upcaster_*'
         ORDER BY t.name, c.cid",
        [],
        |row| row.try_into(),
    )?;
    let mut found: Vec<Documents> = Vec::new();
    for (table, column) in columns {
        let name = quote(&column);
        let sql = format!(
            "SELECT {name} FROM {} WHERE {name} IS NOT NULL LIMIT {samples}",
            quote(&table)
        );
        let values = rows(&session, &sql, [], |row| {
            Ok(match row.get_ref(0)? {
                ValueRef::Text(text) if starts_as_json(text) => Some(text.to_vec()),
                ValueRef::Blob(blob) => Some(blob.to_vec()),
                _ => None,
            })
        })?;
        let values: Option<Vec<_>> = values.into_iter().collect();
        found.extend(values.map(|values| (table, column, values)));
    }
    Ok(choose_documents(found))
}
