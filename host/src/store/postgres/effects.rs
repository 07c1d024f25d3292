//! What SQL steps do to the rest of the database, which no originals cover.

use std::collections::BTreeMap;

use super::column::Notation;
use super::fault::Unable;
use super::guards::COUNTS;
use super::scan::write_image;
use super::script;
use super::session::Session;
use super::table::{Form, Name, THEIRS, Table, family};
use crate::error::Result;
use crate::store::sql::steps::{self, Fingerprints, VisitRow};
use crate::store::sql::triggers::Event;
use crate::text::list;

/// What changes whenever a table's rows may have.
#[derive(PartialEq)]
pub struct Mark {
    pub name: Name,
    /// Whether it is the store's table, or a partition of that.
    pub is_own: bool,
    oid: u32,
    file: u32,
    columns: String,
    counts: Vec<i64>,
}

/// By each table's name as SQL.
pub struct Marks(BTreeMap<String, Mark>);

impl Marks {
    pub fn of(session: &Session, own: &Name) -> Result<Self> {
        let sql = format!(
            "SELECT nspname::text, relname::text, (c.oid IN {}) IS TRUE, c.oid, relfilenode,
                    ARRAY(SELECT (attnum, attname, atttypid, atttypmod) FROM pg_attribute
                          WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)::text,
                    ARRAY[{}]
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE relkind IN ('r', 'p') AND {THEIRS}",
            family("to_regclass($1)::oid"),
            list(COUNTS)
        );
        let marks = session.rows(&sql, &[&own.sql()], |row| {
            let (schema, table) = (row.try_get(0)?, row.try_get(1)?);
            let mark = Mark {
                name: Name { schema, table },
                is_own: row.try_get(2)?,
                oid: row.try_get(3)?,
                file: row.try_get(4)?,
                columns: row.try_get(5)?,
                counts: row.try_get(6)?,
            };
            Ok((mark.name.sql(), mark))
        })?;
        Ok(Self(marks.into_iter().collect()))
    }

    /// The tables, other than the store's, that have been changed since.
    pub fn touched<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a Name> {
        let marks = self
            .0
            .iter()
            .filter(|(key, mark)| later.0.get(*key) != Some(mark));
        marks
            .filter(|(_, mark)| !mark.is_own)
            .map(|(_, mark)| &mark.name)
    }

    /// What has been done since to rows of the store's table.
    pub fn events(&self, later: &Self) -> Vec<Event> {
        let mut events = Vec::new();
        for (key, then) in self.0.iter().filter(|(_, mark)| mark.is_own) {
            if let Some(now) = later.0.get(key).filter(|now| now.oid == then.oid) {
                let kinds = [Event::Insert, Event::Update, Event::Delete];
                let counts = then.counts.iter().zip(&now.counts).zip(kinds);
                events.extend(counts.filter(|((a, b), _)| a != b).map(|(_, event)| event));
            }
        }
        events
    }

    fn is_rebuilt(&self, later: &Self, table: &str) -> bool {
        (self.0.get(table).zip(later.0.get(table))).is_some_and(|(then, now)| then.oid != now.oid)
    }
}

/// Each object's kind, the table that it belongs to or else its schema, and its name.
pub struct Objects(Vec<(String, Name, String)>);

impl Objects {
    pub fn of(session: &Session) -> Result<Self> {
        let sql = format!(
            "SELECT kind, nspname::text, coalesce(relname::text, ''), name FROM (
               SELECT CASE WHEN relkind IN ('r', 'p', 'f') THEN 'table' WHEN relkind IN ('v', 'm') THEN 'view'
                           WHEN relkind IN ('i', 'I') THEN 'index' ELSE 'sequence' END,
                      relnamespace, indrelid, relname::text
               FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid WHERE relkind NOT IN ('c', 't')
               UNION ALL SELECT 'trigger', NULL, tgrelid, tgname FROM pg_trigger WHERE NOT tgisinternal
               UNION ALL SELECT 'constraint', connamespace, conrelid, conname FROM pg_constraint
                         WHERE contype <> 'n'
               UNION ALL SELECT 'policy', NULL, polrelid, polname FROM pg_policy
               UNION ALL SELECT 'function', pronamespace, NULL, proname FROM pg_proc
               UNION ALL SELECT 'type', typnamespace, NULL, typname FROM pg_type WHERE typtype IN ('d', 'e')
             ) o(kind, namespace, owner, name)
               LEFT JOIN pg_class c ON c.oid = owner
               JOIN pg_namespace n ON n.oid = coalesce(namespace, relnamespace)
             WHERE {THEIRS}"
        );
        let mut objects: Vec<(String, Name, String)> = session.rows(&sql, &[], |row| {
            let (schema, table) = (row.try_get(1)?, row.try_get(2)?);
            Ok((row.try_get(0)?, Name { schema, table }, row.try_get(3)?))
        })?;
        objects.sort();
        Ok(Self(objects))
    }

    fn missing_from<'a>(
        &'a self,
        later: &'a Self,
    ) -> impl Iterator<Item = &'a (String, Name, String)> {
        (self.0.iter()).filter(|object| later.0.binary_search(object).is_err())
    }

    /// Rebuilding a table takes its triggers, indexes and policies with it. The script must name them.
    pub fn check_nothing_slipped(
        &self,
        later: &Self,
        marks: [&Marks; 2],
        script: &str,
    ) -> Result<(), String> {
        let slipped = self.missing_from(later).find(|(_, table, name)| {
            marks[0].is_rebuilt(marks[1], &table.sql()) && !script::names(script, name)
        });
        slipped.map_or(Ok(()), |(kind, table, name)| {
            Err(steps::slipped(&table.table, kind, name))
        })
    }
}

/// The database as it was, as far as the SQL has touched it.
pub struct Effects {
    objects: Objects,
    marks: Marks,
    pub contents: Fingerprints,
}

impl Effects {
    pub fn new(session: &Session, own: &Name) -> Result<Self> {
        Ok(Self {
            objects: Objects::of(session)?,
            marks: Marks::of(session, own)?,
            contents: Fingerprints::new(),
        })
    }

    /// Whether it must be told of this table before that changes.
    pub fn lacks(&self, table: &Name) -> bool {
        self.marks.0.contains_key(&table.sql()) && !self.contents.contains_key(&table.sql())
    }

    pub fn note(&mut self, session: &Session, table: &Name) -> Result<()> {
        if self.lacks(table) {
            self.contents
                .insert(table.sql(), fingerprint(session, table)?);
        }
        Ok(())
    }

    /// Requires every object to be there again, and every table that was touched to be as it was.
    pub fn check_undone(&self, session: &Session) -> Result<()> {
        if let Some((kind, _, name)) = self.objects.missing_from(&Objects::of(session)?).next() {
            return Err(steps::would_not_come_back(kind, name));
        }
        let changed = changed(session, &self.contents)?;
        steps::check_none_changed(&Vec::from_iter(changed.iter().map(Name::shown)))
    }
}

/// The tables that exist, and no longer have these fingerprints.
pub fn changed(session: &Session, fingerprints: &Fingerprints) -> Result<Vec<Name>> {
    let mut changed = Vec::new();
    for (name, _) in Name::all(session)? {
        if let Some(then) = fingerprints.get(&name.sql())
            && fingerprint(session, &name)? != *then
        {
            changed.push(name);
        }
    }
    Ok(changed)
}

/// It stays true, since nobody else can write the table until the commit.
fn fingerprint(session: &Session, table: &Name) -> Result<String> {
    session.lock_table(&table.sql(), "EXCLUSIVE")?;
    steps::fingerprint(|visit| each_row(session, table, visit))
}

/// Gives each row of any table as an image, and returns the names of its columns.
pub fn each_row(session: &Session, name: &Name, visit: VisitRow) -> Result<Vec<String>> {
    let Some(table) = Table::other(session, name)? else {
        return Ok(Vec::new());
    };
    let columns = table.parts(Form::Image);
    let values = list(columns.iter().map(|column| column.reading(Notation::Plain)));
    let sql = format!("SELECT {values} FROM ONLY {} t", name.sql());
    let (mut image, mut visited) = (Vec::new(), Ok(()));
    let read = session.stream(&sql, &[], |row| {
        if visited.is_ok() {
            image.clear();
            write_image(&columns, row, 0, &mut image)?;
            visited = visit(&image);
        }
        Ok(())
    });
    read.unable_to(format_args!("read `{}`", name.shown()))?;
    visited.map(|()| columns.iter().map(|column| column.name.clone()).collect())
}
