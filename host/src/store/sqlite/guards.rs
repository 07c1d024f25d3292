//! Temporary triggers that stop a write from changing rows which a rollback could not restore.
//!
//! They abort just the statement that would do so, and cost nothing for the rest. Each function
//! that sets some up returns the statements that remove them.

use rusqlite::Connection;

use super::table::{Table, quote, rows};
use crate::error::{Cannot, Result};
use crate::store::sql::{TRIGGER_WRITES, foreign_key_action};

struct Part {
    child: String,
    id: i64,
    from: String,
    /// Absent where the key refers to the parent's primary key.
    to: Option<String>,
}

/// Allows the next statement to write one record.
pub const ALLOW_ONE: &str = "UPDATE temp.upcaster_allowance SET records = 1";

/// Keeps the table's own triggers from writing its records. Each statement needs [`ALLOW_ONE`].
pub fn against_triggers(connection: &Connection, table: &Table) -> Result<String> {
    let name = table.sql();
    let update = match table.column_name() {
        "" => format!("UPDATE ON {name}"),
        column => format!(
            "UPDATE OF {0} ON {name} WHEN new.{0} IS NOT old.{0} COLLATE BINARY",
            quote(column)
        ),
    };
    let mut setup = "CREATE TEMP TABLE upcaster_allowance AS SELECT 0 AS records;".to_owned();
    let mut removal = "DROP TABLE temp.upcaster_allowance;".to_owned();
    for (kind, event) in [
        ("insert", format!("INSERT ON {name}")),
        ("delete", format!("DELETE ON {name}")),
        ("update", update),
    ] {
        setup += &format!(
            "CREATE TEMP TRIGGER upcaster_{kind} BEFORE {event} BEGIN
               SELECT RAISE(ABORT, '{TRIGGER_WRITES}')
               FROM upcaster_allowance WHERE records = 0;
               UPDATE upcaster_allowance SET records = 0;
             END;"
        );
        removal += &format!("DROP TRIGGER temp.upcaster_{kind};");
    }
    connection
        .execute_batch(&setup)
        .cannot("watch the triggers")?;
    Ok(removal)
}

/// Catches a foreign key's action, by the child table's triggers that it fires.
pub fn against_foreign_key_actions(connection: &Connection, table: &Table) -> Result<String> {
    let parts = rows(
        connection,
        r#"SELECT child.name, part.id, part."from", part."to"
           FROM main.sqlite_master child, pragma_foreign_key_list(child.name, 'main') part
           WHERE child.type = 'table' AND child.rootpage > 0 AND part."table" = ?1 COLLATE NOCASE
             AND (part.on_update NOT IN ('NO ACTION', 'RESTRICT')
               OR part.on_delete NOT IN ('NO ACTION', 'RESTRICT'))
           ORDER BY child.name, part.id, part.seq"#,
        [&table.name],
        |row| {
            let (child, id, from, to) = row.try_into()?;
            Ok(Part {
                child,
                id,
                from,
                to,
            })
        },
    )?;
    let mut removal = String::new();
    let keys = parts.chunk_by(|a, b| (&a.child, a.id) == (&b.child, b.id));
    for (number, key) in keys.enumerate() {
        let columns: Vec<_> = key.iter().map(|part| quote(&part.from)).collect();
        for (kind, event) in [
            "DELETE".to_owned(),
            format!("UPDATE OF {}", columns.join(", ")),
        ]
        .iter()
        .enumerate()
        {
            let name = format!("upcaster_guard_{number}_{kind}");
            (connection.execute(&definition(&name, event, table, key), []))
                .cannot("watch the foreign keys")?;
            removal += &format!("DROP TRIGGER temp.{name};");
        }
    }
    Ok(removal)
}

/// An action runs when the row that the child refers to has already gone.
fn definition(name: &str, event: &str, parent: &Table, key: &[Part]) -> String {
    let mut primary_key = parent.primary_key();
    let (mut set, mut matches) = (Vec::new(), Vec::new());
    for part in key {
        let implied = primary_key.next().map(|column| &column.name);
        let (from, to) = (quote(&part.from), part.to.as_ref().or(implied));
        set.push(format!("old.{from} IS NOT NULL"));
        matches.push(format!(
            "parent.{} = old.{from}",
            to.map_or("rowid".into(), |to| quote(to))
        ));
    }
    let child = &key[0].child;
    let message = foreign_key_action(child);
    format!(
        "CREATE TEMP TRIGGER {name} BEFORE {event} ON main.{}
         WHEN {} AND NOT EXISTS (SELECT 1 FROM {} parent WHERE {})
         BEGIN SELECT RAISE(ABORT, '{}'); END",
        quote(child),
        set.join(" AND "),
        parent.sql(),
        matches.join(" AND "),
        message.replace('\'', "''")
    )
}
