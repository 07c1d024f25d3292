//! What the catalogue says of the table and column that hold the records.

use super::column::{Column, Held, Kind, Notation};
use super::session::Session;
use crate::edit::json::Value;
use crate::error::{Error, Result};
use crate::store::sql::row::Members;
use crate::store::sql::steps::Shape;
use crate::store::sql::{Role, check_apart, no_column, quote};
use crate::text::{list, suggest};

/// A condition on the schema `n`, that it is the application's.
pub const THEIRS: &str =
    r"n.nspname NOT IN ('information_schema', 'upcaster') AND n.nspname NOT LIKE 'pg\_%'";

/// SQL for the oids of a table and of all its partitions.
pub fn family(oid: &str) -> String {
    format!("(SELECT {oid} UNION SELECT relid::oid FROM pg_partition_tree({oid}))")
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub schema: String,
    pub table: String,
}

impl Name {
    /// Every table and view, each with whether the search path finds it.
    pub fn all(session: &Session) -> Result<Vec<(Self, bool)>> {
        Self::like(session, "")
    }

    /// Those whose names occur in `written`, quotes and case aside, or all if it is empty.
    fn like(session: &Session, written: &str) -> Result<Vec<(Self, bool)>> {
        let sql = format!(
            r#"SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid) IS TRUE
               FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {THEIRS}
                 AND ($1 = '' OR strpos(lower(replace($1, '"', '') COLLATE "C"),
                                        lower(replace(c.relname, '"', '') COLLATE "C")) > 0)
               ORDER BY 1, 2"#
        );
        session.rows(&sql, &[written], |row| {
            let (schema, table) = (row.try_get(0)?, row.try_get(1)?);
            Ok((Self { schema, table }, row.try_get(2)?))
        })
    }

    /// Takes `table` or `schema.table`: exactly as they are spelled, or else as SQL would read them.
    pub fn find(session: &Session, written: &str) -> Result<Option<Self>> {
        let tables = Self::like(session, written)?;
        for is_match in [|part: &str, name: &str| part == name, is_sql_for] {
            let mut found = tables.iter().filter(|(name, is_visible)| {
                let dots = written.match_indices('.');
                let mut halves = dots.map(|(at, _)| (&written[..at], &written[at + 1..]));
                (*is_visible && is_match(written, &name.table))
                    || halves.any(|(a, b)| is_match(a, &name.schema) && is_match(b, &name.table))
            });
            match (found.next(), found.next()) {
                (Some((first, _)), Some((second, _))) => {
                    return Err(Error::usage(format!(
                        "`{written}` could be `{}` or `{}`; write one of those",
                        first.sql(),
                        second.sql()
                    )));
                }
                (Some((name, _)), None) => return Ok(Some(name.clone())),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn require(session: &Session, written: &str) -> Result<Self> {
        if let Some(name) = Self::find(session, written)? {
            return Ok(name);
        }
        let all = Self::all(session)?;
        let remedy = match all.iter().find(|(name, _)| name.table == written) {
            Some((name, _)) => format!("did you mean `{}`?", name.shown()),
            None => suggest(
                written,
                (all.iter().take(1000)).map(|(name, is_visible)| match is_visible {
                    true => name.table.clone(),
                    false => name.shown(),
                }),
            ),
        };
        Err(Error::usage(format!(
            "the database has no table `{written}`; {remedy}"
        )))
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.table))
    }

    pub fn shown(&self) -> String {
        format!("{}.{}", self.schema, self.table)
    }
}

fn is_sql_for(written: &str, name: &str) -> bool {
    written == quote(name) || written.to_ascii_lowercase() == name
}

/// What is read and written as a record.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The column at this place.
    Column(usize),
    Row,
    Image,
}

impl Form {
    pub fn notation(self) -> Notation {
        match self {
            Self::Column(_) => Notation::Record,
            Self::Row => Notation::Member,
            Self::Image => Notation::Plain,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Table {
    pub name: Name,
    pub oid: String,
    pub columns: Vec<Column>,
    /// The places in `columns`, in the order of their names.
    by_name: Vec<usize>,
    /// The places of the key's columns, in its order.
    key: Vec<usize>,
    /// The place of the records' column. Without one, they are whole rows.
    records: Option<usize>,
    /// The place of the column with their versions, if there is one.
    pub versions: Option<usize>,
    /// Those of `SELECT`, `INSERT`, `UPDATE` and `DELETE` that the role has.
    privileges: Vec<String>,
    /// Whether that is the database's encoding.
    pub is_utf8: bool,
}

/// Domains are followed down to their base.
const COLUMNS: &str = "
    WITH RECURSIVE typed AS (
      SELECT attnum, atttypid AS type FROM pg_attribute
      WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
      UNION ALL
      SELECT attnum, typbasetype FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
    SELECT attname::text, format_type(atttypid, atttypmod), format_type(type, -1), type,
           typcategory::text, attgenerated <> '', attidentity = 'a'
    FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'
      JOIN pg_attribute a ON attrelid = $1::oid AND a.attnum = typed.attnum
    ORDER BY a.attnum";

/// The primary key, or else an index that could be one. Each column comes with the schema of its
/// operators, if the search path lacks that. The index must give the order of `ORDER BY`, read
/// forwards (option 0) or backwards (3).
const KEY: &str = "
    WITH parts AS (
      SELECT indexrelid, indisprimary, place, attname, opcnamespace,
             attnotnull AND opcdefault AND indcollation[place] = attcollation
               AND indoption[place] IN (0, 3) AND indoption[place] = indoption[0] AS is_plain
      FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) place
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place]
        JOIN pg_opclass o ON o.oid = indclass[place]
      WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL)
    SELECT attname::text,
           (SELECT quote_ident(nspname) FROM pg_namespace
            WHERE oid = opcnamespace AND nspname <> ALL (current_schemas(true)))
    FROM parts WHERE indexrelid = (
      SELECT indexrelid FROM parts GROUP BY indexrelid, indisprimary HAVING every(is_plain IS TRUE)
      ORDER BY indisprimary DESC, indexrelid::regclass::text LIMIT 1)
    ORDER BY place";

const RELATION: &str = "
    SELECT c.oid::text, relkind IN ('r', 'p'), row_security_active(c.oid),
           relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
           EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled <> 'D'),
           ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p
                 WHERE has_table_privilege(c.oid, p)),
           getdatabaseencoding() = 'UTF8'
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE nspname = $1::name AND relname = $2::name";

impl Table {
    /// Any table, with no key and no checks. Nothing, if it is not there.
    pub fn other(session: &Session, name: &Name) -> Result<Option<Self>> {
        Ok(Self::read(session, name)?.map(|(table, _)| table))
    }

    /// Comes with what would keep it from being a store.
    fn read(session: &Session, name: &Name) -> Result<Option<(Self, Option<Error>)>> {
        let found = session.rows(RELATION, &[&name.schema, &name.table], |row| {
            let flags = [1, 2, 3, 4].map(|n| row.try_get(n).unwrap_or(true));
            Ok((
                row.try_get::<_, String>(0)?,
                flags,
                row.try_get(5)?,
                row.try_get(6)?,
            ))
        })?;
        let Some((oid, flags, privileges, is_utf8)) = found.into_iter().next() else {
            return Ok(None);
        };
        let columns = session.rows(COLUMNS, &[&oid], |row| {
            Ok(Column {
                name: row.try_get(0)?,
                declared: row.try_get(1)?,
                base: row.try_get(2)?,
                kind: Kind::of(row.try_get(3)?, row.try_get(4)?),
                is_generated: row.try_get(5)?,
                is_identity: row.try_get(6)?,
                key_place: 0,
            })
        })?;
        let mut by_name: Vec<_> = (0..columns.len()).collect();
        by_name.sort_by_key(|&place| &columns[place].name);
        let table = Self {
            name: name.clone(),
            oid,
            columns,
            by_name,
            key: Vec::new(),
            records: None,
            versions: None,
            privileges,
            is_utf8,
        };
        Ok(Some((table, obstacle(&name.shown(), flags))))
    }

    pub fn describe(
        session: &Session,
        name: &Name,
        column: Option<&str>,
        versions: Option<&str>,
    ) -> Result<Self> {
        let mut table = match Self::read(session, name)? {
            Some((table, None)) => table,
            Some((_, Some(obstacle))) => return Err(obstacle),
            None => return Err(Error::usage(format!("`{}` is gone", name.shown()))),
        };
        table.require("SELECT")?;
        table.find_key(session)?;
        let kinds = [Kind::Jsonb, Kind::Json, Kind::Text, Kind::Bytes];
        let remedy =
            "records are jsonb, json, text or bytea; without `column`, they are whole rows";
        table.records = (column.map(|name| table.find_column(name, &kinds, remedy))).transpose()?;
        let (kinds, remedy) = (
            [Kind::Integer, Kind::Text],
            "a version is an integer or text",
        );
        table.versions =
            (versions.map(|name| table.find_column(name, &kinds, remedy))).transpose()?;
        check_apart(table.records, table.versions)?;
        Ok(table)
    }

    fn find_key(&mut self, session: &Session) -> Result<()> {
        let parts: Vec<(String, Option<String>)> = session.rows(KEY, &[&self.oid], |row| {
            Ok((row.try_get(0)?, row.try_get(1)?))
        })?;
        for (name, operators) in parts {
            self.key.extend(self.find(&name));
            if let Some(&place) = self.key.last() {
                self.columns[place].key_place = self.key.len();
            }
            // Otherwise a type such as citext would be sorted in one way and compared in another.
            if let Some(schema) = operators {
                let sql = "SELECT set_config('search_path',
                             concat_ws(', ', nullif(current_setting('search_path'), ''), $1), true)";
                session.rows(sql, &[&schema], |_| Ok(()))?;
            }
        }
        match self.key.is_empty() {
            true => Err(Error::refused(format!(
                "`{}` has no key, so its rows cannot be told apart; give it a primary key, or a \
                 unique index on columns that are NOT NULL, with no condition, collation, operator \
                 class or mixed order",
                self.name.shown()
            ))),
            false => Ok(()),
        }
    }

    /// The place of the column with this name exactly, or else as SQL would read it.
    pub fn find_written(&self, name: &str) -> Option<usize> {
        let as_sql = || (self.columns.iter()).position(|column| is_sql_for(name, &column.name));
        self.find(name).or_else(as_sql)
    }

    fn find_column(&self, name: &str, kinds: &[Kind], remedy: &str) -> Result<usize> {
        let known = self.columns.iter().map(|column| &column.name);
        let place =
            (self.find_written(name)).ok_or_else(|| no_column(&self.name.shown(), name, known))?;
        let column = &self.columns[place];
        column.role().check_writable(name)?;
        match kinds.contains(&column.kind) {
            true => Ok(place),
            false => Err(Error::usage(format!(
                "the column `{name}` is of the type {}; {remedy}",
                column.declared
            ))),
        }
    }

    pub fn require(&self, privilege: &str) -> Result<()> {
        match self.privileges.iter().any(|held| held == privilege) {
            true => Ok(()),
            false => Err(Error::refused(format!(
                "the role lacks the privilege {privilege} on `{}`; connect as the table's owner, \
                 or grant it",
                self.name.shown()
            ))),
        }
    }

    pub fn form(&self) -> Form {
        self.records.map_or(Form::Row, Form::Column)
    }

    /// The name of the records' column, which is empty for rows.
    pub fn column_name(&self) -> &str {
        self.records.map_or("", |place| &self.columns[place].name)
    }

    /// The place of the column with exactly this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        let found = (self.by_name).binary_search_by_key(&name, |&place| &self.columns[place].name);
        found.ok().map(|n| self.by_name[n])
    }

    pub fn key(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.key.iter().map(|&place| &self.columns[place])
    }

    /// The columns that a record of this form is made of, in its order.
    pub fn parts(&self, form: Form) -> Vec<&Column> {
        let places: Vec<_> = match form {
            Form::Column(place) => vec![place],
            Form::Row => self.roles().map(|(place, ..)| place).collect(),
            // By name, since a column that is dropped and added again moves to the end.
            Form::Image => self.by_name.clone(),
        };
        let columns = places.into_iter().map(|place| &self.columns[place]);
        (columns.filter(|column| form != Form::Image || !column.is_generated)).collect()
    }

    /// The names of the columns that records of this form may write.
    pub fn written(&self, form: Form) -> impl Iterator<Item = &str> {
        let columns = self.columns.iter().enumerate();
        let written = columns.filter(move |(place, column)| match form {
            Form::Column(records) => *place == records || self.versions == Some(*place),
            Form::Row | Form::Image => column.role() == Role::Writable,
        });
        written.map(|(_, column)| &*column.name)
    }

    pub fn shape(&self) -> Shape<'_> {
        let columns = self.columns.iter();
        (columns.map(|c| (&*c.name, &*c.declared, c.role(), c.key_place))).collect()
    }

    /// SQL for a set `u` that has a row for each item of the arrays in the parameters, numbered by
    /// `n`, and for the condition that pairs those with the rows `t`. The key's arrays come first.
    pub fn join(&self, arrays: usize) -> [String; 2] {
        // In a select list, they are not copied to a store of tuples first.
        let items = list((1..=arrays).map(|n| format!("unnest(${n}) c{n}")));
        let parts = self.key().zip(1..).map(|(column, n)| {
            let wanted = column.writing(Notation::Plain, &format!("u.c{n}"));
            format!("{} = {wanted}", column.sql())
        });
        [
            format!("(SELECT {items}, generate_subscripts($1, 1) n) u"),
            parts.collect::<Vec<_>>().join(" AND "),
        ]
    }

    /// SQL for whether a row of [`Table::join`] still has its key, and in the same spelling.
    pub fn has_same_key(&self) -> String {
        let parts = self.key().zip(1..).map(|(column, n)| {
            let before = column.writing(Notation::Plain, &format!("u.c{n}"));
            let now = column.reading(Notation::Plain);
            format!(r#"{now} COLLATE "C" = {before}::text"#)
        });
        parts.collect::<Vec<_>>().join(" AND ")
    }
}

fn obstacle(name: &str, [is_table, is_filtered, has_heirs, has_rules]: [bool; 4]) -> Option<Error> {
    if !is_table {
        return Some(Error::usage(format!(
            "`{name}` is a view or a foreign table; name the table that holds its data"
        )));
    }
    let problem = match () {
        () if is_filtered => {
            "has row security, which may hide rows from this role; connect as a role with \
             BYPASSRLS, or as its owner if the security is not forced"
        }
        () if has_heirs => {
            "has tables that inherit from it, so its key need not be unique; make it a \
             partitioned table, or migrate the tables that hold its rows"
        }
        () if has_rules => {
            "has a rule, which could turn a write into something else; disable the rule for the run"
        }
        () => return None,
    };
    Some(Error::refused(format!("`{name}` {problem}")))
}

impl Members for Table {
    type Held = Held;

    fn width(&self) -> usize {
        self.columns.len()
    }

    fn roles(&self) -> impl Iterator<Item = (usize, &str, Role)> {
        let members = (self.columns.iter().enumerate()).filter(|(n, _)| self.versions != Some(*n));
        members.map(|(place, column)| (place, &*column.name, column.role()))
    }

    fn member(&self, name: &str) -> Option<usize> {
        self.find(name)
            .filter(|&place| self.versions != Some(place))
    }

    fn change(&self, place: usize, was: &Value, now: &Value) -> Result<Option<Held>, String> {
        let column = &self.columns[place];
        (!column.is_same(was, now))
            .then(|| column.hold(now))
            .transpose()
    }
}
