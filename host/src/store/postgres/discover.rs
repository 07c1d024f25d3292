//! Finds the columns of a database that look as if they hold records.

use std::path::Path;

use super::column::Kind;
use super::session::Session;
use super::table::{Name, Table};
use crate::error::Result;
use crate::store::sql::{Documents, Role, choose_documents, starts_as_json};

/// The columns of tables that could be stores, whose first `samples` values are all bytes, or JSON
/// objects or lists.
pub fn document_columns(url: &str, samples: usize) -> Result<Vec<Documents>> {
    let session = Session::connect(url, Path::new(""))?;
    let sql = "SELECT n.nspname::text, relname::text FROM pg_class c
               JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind = 'r' AND relispartition OR relkind = 'p' AND relispartition
                  OR NOT has_schema_privilege(n.oid, 'USAGE')";
    let passed_over = session.rows(sql, &[], |row| {
        let (schema, table) = (row.try_get(0)?, row.try_get(1)?);
        Ok(Name { schema, table })
    })?;
    let mut found = Vec::new();
    for (name, _) in Name::all(&session)?.iter().filter(|(name, _)| !passed_over.contains(name)) {
        let table = match Table::describe(&session, name, None, None) {
            Err(error) if session.is_broken() => return Err(error),
            Err(_) => continue,
            Ok(table) => table,
        };
        let is_found = |written: &String| Name::find(&session, written).is_ok_and(|found| found.as_ref() == Some(name));
        let written = [name.shown()].into_iter().find(is_found).unwrap_or(name.sql());
        for column in table.columns.iter().filter(|column| column.role() == Role::Writable) {
            let bytes = match column.kind {
                Kind::Bytes => column.sql(),
                Kind::Json | Kind::Jsonb | Kind::Text => {
                    format!("convert_to({}::text, 'UTF8')", column.sql())
                }
                _ => continue,
            };
            let (value, table) = (column.sql(), name.sql());
            let sql = format!("SELECT {bytes} FROM {table} t WHERE {value} IS NOT NULL LIMIT {samples}");
            let values: Vec<Vec<u8>> = session.rows(&sql, &[], |row| row.try_get(0))?;
            if column.kind == Kind::Bytes || values.iter().all(|value| starts_as_json(value)) {
                found.push((written.clone(), column.name.clone(), values));
            }
        }
    }
    Ok(choose_documents(found))
}
