//! Finds the columns of a database that look as if they hold records.

use std::path::Path;

use super::column::Kind;
use super::session::Session;
use super::table::{Name, Table};
use super::url::Server;
pub use super::url::without_password;
use crate::error::Result;
use crate::store::sql::Role;
use crate::store::sql::documents::{Documents, choose_documents, starts_as_json};

/// Among the tables that could be stores, the columns whose first `samples` values are all bytes,
/// or JSON objects or lists.
pub fn document_columns(url: &str, home: &Path, samples: usize) -> Result<Vec<Documents>> {
    let session = Session::to(Server::new(url, home)?)?;
    let sql = "SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p') AND NOT relispartition AND has_schema_privilege(n.oid, 'USAGE')";
    let mut names = session.rows(sql, &[], |row| {
        let (schema, table) = (row.try_get(0)?, row.try_get(1)?);
        Ok(Name { schema, table })
    })?;
    names.sort();
    let (theirs, mut found) = (Name::all(&session)?, Vec::new());
    for (name, _) in theirs
        .iter()
        .filter(|(name, _)| names.binary_search(name).is_ok())
    {
        let table = match Table::describe(&session, name, None, None) {
            Err(_) if !session.is_broken() => continue,
            other => other?,
        };
        let written = match [&name.schema, &name.table]
            .iter()
            .any(|part| part.contains(['.', '"']))
        {
            true => name.sql(),
            false => name.shown(),
        };
        for column in table
            .columns
            .iter()
            .filter(|column| column.role() == Role::Writable)
        {
            let value = column.sql();
            let bytes = match column.kind {
                Kind::Bytes => value.clone(),
                Kind::Json | Kind::Jsonb | Kind::Text => {
                    format!("convert_to({value}::text, 'UTF8')")
                }
                _ => continue,
            };
            let table = name.sql();
            let sql =
                format!("SELECT {bytes} FROM {table} t WHERE {value} IS NOT NULL LIMIT {samples}");
            let values: Vec<Vec<u8>> = session.rows(&sql, &[], |row| row.try_get(0))?;
            if column.kind == Kind::Bytes || values.iter().all(|value| starts_as_json(value)) {
                found.push((written.clone(), column.name.clone(), values));
            }
        }
    }
    Ok(choose_documents(found))
}
