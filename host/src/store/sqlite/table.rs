//! What the schema says of the table and column that hold the records.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Row};

use super::words::words;
use crate::error::{Cannot, Error, Result};
pub use crate::store::sql::quote;
use crate::store::sql::steps::Shape;
use crate::store::sql::{Role, check_apart, no_column};
use crate::text::suggest;

/// Runs a query about the schema.
pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    let query = || {
        connection
            .prepare(sql)?
            .query_map(parameters, read)?
            .collect()
    };
    let rows: rusqlite::Result<_> = query();
    rows.cannot("read the database")
}

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// Its type, in upper case.
    pub declared: String,
    /// Its place in the primary key, from 1; otherwise 0.
    key_place: i64,
    pub generated: bool,
    pub kind: Kind,
}

/// What a column's declared type makes of its member in a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Json,
    Blob,
    Boolean,
    Plain,
}

impl Kind {
    fn of(declared: &str) -> Self {
        let kinds = [
            ("JSON", Self::Json),
            ("BLOB", Self::Blob),
            ("BOOL", Self::Boolean),
        ];
        let found = kinds.into_iter().find(|(word, _)| declared.contains(word));
        found.map_or(Self::Plain, |(_, kind)| kind)
    }
}

impl Column {
    /// By SQLite's rules of affinity, whether it stores everything but blobs as text.
    pub fn is_text(&self) -> bool {
        let has = |word| self.declared.contains(word);
        !has("INT") && (has("CHAR") || has("CLOB") || has("TEXT"))
    }

    /// Whether it is declared to hold each value as it is given.
    pub fn takes_anything(&self) -> bool {
        self.kind == Kind::Blob || matches!(&*self.declared, "" | "ANY")
    }

    /// False if its affinity certainly leaves this value as it is.
    pub fn may_convert(&self, value: ValueRef) -> bool {
        match value {
            ValueRef::Null | ValueRef::Blob(_) => false,
            ValueRef::Integer(_) => !self.declared.contains("INT"),
            ValueRef::Real(real) => self.declared != "REAL" || real == 0.0,
            ValueRef::Text(text) => {
                matches!(
                    text.trim_ascii_start(),
                    [b'0'..=b'9' | b'+' | b'-' | b'.', ..]
                ) && !self.is_text()
            }
        }
    }

    pub fn is_writable(&self) -> bool {
        !self.generated && self.key_place == 0
    }

    pub fn role(&self) -> Role {
        match (self.generated, self.key_place) {
            (true, _) => Role::Generated,
            (_, 0) => Role::Writable,
            _ => Role::Key,
        }
    }

    /// The integer that was written, if the column's affinity made this value out of one.
    pub fn as_written<'a>(&self, value: ValueRef<'a>) -> ValueRef<'a> {
        let has = |word| self.declared.contains(word);
        let integer = match value {
            ValueRef::Text(text) if self.is_text() => (str::from_utf8(text).ok())
                .and_then(|text| text.parse().ok().filter(|n: &i64| n.to_string() == text)),
            ValueRef::Real(real) if !has("BLOB") && (has("REAL") || has("FLOA") || has("DOUB")) => {
                Some(real as i64).filter(|&n| n as f64 == real)
            }
            _ => None,
        };
        integer.map_or(value, ValueRef::Integer)
    }
}

/// One of the columns by which the table is stored.
#[derive(Clone, PartialEq)]
pub struct SortColumn {
    /// As SQL, with its collation.
    pub sql: String,
    pub descending: bool,
}

/// What is read and written as a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The column at this place.
    Column(usize),
    Row,
    Image,
}

#[derive(Clone, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// The places in `columns`, in the order of their names.
    by_name: Vec<usize>,
    /// The place of the records' column. Without one, they are whole rows.
    records: Option<usize>,
    /// The place of the column with their versions, if there is one.
    pub versions: Option<usize>,
    /// The places of the primary key's columns, in its order.
    primary_key: Vec<usize>,
    /// What finds a row fastest: the rowid, or the primary key of a table without one.
    pub address: Vec<SortColumn>,
    /// The name that reaches the rowid, if it is not also a column.
    pub hidden_rowid: Option<&'static str>,
    /// Whether the schema might tell SQLite to resolve a conflict by deleting or skipping a row.
    has_conflict_clause: bool,
}

impl Table {
    pub fn describe(
        connection: &Connection,
        table: &str,
        column: Option<&str>,
        versions: Option<&str>,
    ) -> Result<Self> {
        let (name, sql) = find_table(connection, table)?;
        let columns = rows(
            connection,
            "SELECT name, type, pk, hidden > 1 FROM pragma_table_xinfo(?1, 'main')",
            [&name],
            |row| {
                let declared = row.get::<_, String>(1)?.to_ascii_uppercase();
                Ok(Column {
                    name: row.get(0)?,
                    kind: Kind::of(&declared),
                    declared,
                    key_place: row.get(2)?,
                    generated: row.get(3)?,
                })
            },
        )?;
        let mut primary_key: Vec<_> = (0..columns.len()).collect();
        primary_key.retain(|&place| columns[place].key_place > 0);
        primary_key.sort_by_key(|&place| columns[place].key_place);
        let mut by_name: Vec<_> = (0..columns.len()).collect();
        by_name.sort_by_key(|&place| &columns[place].name);
        let find = |column| find_column(&name, &columns, column);
        let mut table = Self {
            records: column.map(find).transpose()?,
            versions: versions.map(find).transpose()?,
            by_name,
            has_conflict_clause: has_conflict_clause(&sql),
            address: Vec::new(),
            hidden_rowid: None,
            name,
            columns,
            primary_key,
        };
        check_apart(table.records, table.versions)?;
        table.find_address(connection)?;
        Ok(table)
    }

    fn find_address(&mut self, connection: &Connection) -> Result<()> {
        let index: Vec<(Option<String>, bool, String, bool)> = rows(
            connection,
            "SELECT part.name, part.desc, part.coll, part.key
             FROM pragma_index_list(?1, 'main') list, pragma_index_xinfo(list.name, 'main') part
             WHERE list.origin = 'pk' ORDER BY part.seqno",
            [&self.name],
            |row| row.try_into(),
        )?;
        let ascending = |sql| {
            vec![SortColumn {
                sql,
                descending: false,
            }]
        };
        // Only a primary key that is the rowid has no index, and only a table with a rowid has
        // a nameless part in it.
        if let ([], [alias]) = (&index[..], &self.primary_key[..]) {
            self.address = ascending(quote(&self.columns[*alias].name));
        } else if index.is_empty() || index.iter().any(|(name, ..)| name.is_none()) {
            let taken = |name: &&str| {
                self.columns
                    .iter()
                    .any(|c| c.name.eq_ignore_ascii_case(name))
            };
            let Some(rowid) = ["rowid", "_rowid_", "oid"].into_iter().find(|n| !taken(n)) else {
                return Err(Error::refused(format!(
                    "the columns of `{}` hide its rowid, so its rows cannot be told apart; \
                     rename the column `_rowid_`",
                    self.name
                )));
            };
            self.hidden_rowid = Some(rowid);
            self.address = ascending(rowid.to_owned());
        } else {
            let key = index.into_iter().filter(|(.., in_key)| *in_key);
            let part = |(name, descending, collation, _): (Option<String>, _, String, _)| {
                let sql = format!("{} COLLATE {}", quote(&name?), quote(&collation));
                Some(SortColumn { sql, descending })
            };
            self.address = key.filter_map(part).collect();
        }
        Ok(())
    }

    /// The table, as SQL.
    pub fn sql(&self) -> String {
        format!("main.{}", quote(&self.name))
    }

    /// `OR ABORT` stops a schema's `ON CONFLICT REPLACE` from deleting another row. It also
    /// overrides the statements of triggers, so it is used only where it is needed.
    pub fn policy(&self) -> &'static str {
        match self.has_conflict_clause {
            true => "OR ABORT",
            false => "",
        }
    }

    pub fn form(&self) -> Form {
        self.records.map_or(Form::Row, Form::Column)
    }

    /// The name of the records' column, which is empty for rows.
    pub fn column_name(&self) -> &str {
        self.records.map_or("", |place| &self.columns[place].name)
    }

    pub fn version_column(&self) -> Option<&Column> {
        self.versions.map(|place| &self.columns[place])
    }

    /// The place of the column with exactly this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        let found = (self.by_name).binary_search_by_key(&name, |&place| &self.columns[place].name);
        found.ok().map(|n| self.by_name[n])
    }

    /// The columns that steps see, with their places.
    pub fn members(&self) -> impl Iterator<Item = (usize, &Column)> {
        (self.columns.iter().enumerate()).filter(|(place, _)| match self.records {
            Some(records) => *place == records,
            None => self.versions != Some(*place),
        })
    }

    /// The names of all that a row stores: any hidden rowid, and then its columns by name.
    pub fn stored(&self) -> impl Iterator<Item = &str> {
        let columns = self.by_name.iter().map(|&place| &self.columns[place]);
        let names = columns
            .filter(|column| !column.generated)
            .map(|column| &*column.name);
        self.hidden_rowid.into_iter().chain(names)
    }

    /// The columns that records of this form may write.
    pub fn written(&self, form: Form) -> impl Iterator<Item = &Column> {
        let columns = self.columns.iter().enumerate();
        let written = columns.filter(move |(place, column)| match form {
            Form::Column(records) => *place == records || self.versions == Some(*place),
            Form::Row | Form::Image => column.is_writable(),
        });
        written.map(|(_, column)| column)
    }

    pub fn shape(&self) -> Shape<'_> {
        let columns = self.columns.iter();
        (columns.map(|c| (&*c.name, &*c.declared, c.role(), c.key_place as usize))).collect()
    }

    pub fn primary_key(&self) -> impl Iterator<Item = &Column> {
        self.primary_key.iter().map(|&place| &self.columns[place])
    }

    /// A condition that holds for the row whose address is bound from parameter 1 on.
    pub fn at_address(&self) -> String {
        let parts = (1..).zip(&self.address);
        let parts: Vec<_> = parts
            .map(|(n, part)| format!("{} = ?{n}", part.sql))
            .collect();
        parts.join(" AND ")
    }
}

fn has_conflict_clause(definition: &str) -> bool {
    let words: Vec<_> = words(definition).collect();
    (words.windows(2)).any(|pair| pair[0].is("ON") && pair[1].is("CONFLICT"))
}

/// The table's name as the schema spells it, and its definition.
fn find_table(connection: &Connection, table: &str) -> Result<(String, String)> {
    let tables: Vec<(String, String, bool)> = rows(
        connection,
        "SELECT name, sql, coalesce(rootpage, 0) > 0 FROM main.sqlite_master
         WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'
           AND name NOT IN ('upcaster_stamps', 'upcaster_history', 'upcaster_sql')",
        [],
        |row| row.try_into(),
    )?;
    match tables
        .iter()
        .find(|(name, ..)| name.eq_ignore_ascii_case(table))
    {
        Some((name, sql, true)) => Ok((name.clone(), sql.clone())),
        Some(_) => Err(Error::usage(format!(
            "`{table}` is a view or a virtual table; name the table that holds its data"
        ))),
        None => Err(Error::usage(format!(
            "the database has no table `{table}`; {}",
            suggest(table, tables.iter().map(|(name, ..)| name))
        ))),
    }
}

fn find_column(table: &str, columns: &[Column], name: &str) -> Result<usize> {
    let place = (columns.iter()).position(|column| column.name.eq_ignore_ascii_case(name));
    let place = place.ok_or_else(|| no_column(table, name, columns.iter().map(|c| &c.name)))?;
    columns[place].role().check_writable(name).map(|()| place)
}
